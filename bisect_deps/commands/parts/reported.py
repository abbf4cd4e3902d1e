"""The failure as the user reports it, before any run."""

from __future__ import annotations

from pathlib import Path

from bisect_deps.model.options import Options
from bisect_deps.model.snapshots import Snapshot
from bisect_deps.textfile import read_text


def reported_failure(options: Options, bad: Snapshot) -> str:
    """Return the text of --error, or else the errors in BAD's log. It is empty if there is neither."""
    if options.error:
        return read_text(Path(options.error))
    return bad.error_output
