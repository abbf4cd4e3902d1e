"""Finds the package that relied on the culprit's old behaviour."""

from __future__ import annotations

from collections.abc import Collection

from bisect_deps.evidence.runs import FailedRun
from bisect_deps.model.results import Consumer


def find_consumer(failed: FailedRun, culprits: Collection[str]) -> Consumer | None:
    """Return the package in the root cause's last frame outside the culprits, unless that frame is the user's own."""
    root_cause = failed.chain[0]
    for frame in reversed(root_cause.frames):
        file = failed.package_file(frame)
        if file is None:
            if not failed.is_under_stdlib(frame):
                return None
        elif file.package not in culprits:
            return Consumer(file.package, failed.listings[file.package].version, file.path)
    return None
