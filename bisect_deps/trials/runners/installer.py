"""The `uv` through which tox, nox and hatch install. It adds what the mix lacks, and leaves the mix as it is."""

from __future__ import annotations

import shlex
from collections.abc import Iterable
from pathlib import Path

INSTALLER = ".install-missing"  # in the trial's folder; the hooks know this name too
_HELD = ".held-packages"
# A failure is no verdict, since the tests may not need what could not be installed.
_SCRIPT = """#!/bin/sh
[ "$1 $2" = "pip install" ] || exec {uv} "$@"
{uv} "$@" --excludes {held} || echo "bisect-deps: going on with the mix alone" >&2
"""


def write_installer(trial_folder: Path, venv: str, held: Iterable[str]) -> None:
    """Write the script. `held` names the packages that it must neither install nor replace."""
    listing = trial_folder / _HELD
    listing.write_text("".join(f"{name}\n" for name in sorted(held)))
    script = trial_folder / INSTALLER
    script.write_text(_SCRIPT.format(uv=shlex.quote(f"{venv}/bin/.uv"), held=shlex.quote(listing.as_uri())))
    script.chmod(0o755)
