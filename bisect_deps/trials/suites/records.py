"""Our side of the recorder: installs it, tells it what to run, and reads what it wrote."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from bisect_deps.model.suites import Suite


def install_recorder(site_packages: str) -> None:
    """Make every Python that uses this site-packages import the recorder as it starts."""


def ask_for_record(trial_folder: Path, only: Sequence[str]) -> None:
    """Have the next command's tests recorded, and all but `only` left out if it names any."""


def read_record(trial_folder: Path) -> Suite | None:
    """Return what the runners reported, or None if none started."""
    return None
