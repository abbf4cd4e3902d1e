"""What a failure that no release explains shows by itself: a module that is missing, or a line of the user's."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from pathlib import Path

from bisect_deps.evidence.names import PACKAGES_FOLDER
from bisect_deps.evidence.runs import FailedRun

_NO_MODULE = re.compile(r"No module named '?([\w.]*\w)")  # `python -m` prints it without quotes
# These tell of what is installed, or of the machine, wherever they are raised.
_NOT_ABOUT_CODE = re.compile(r"Import|NotFound|Connection|Permission|Timeout|URLError|OSError|MemoryError")
_SOURCE_FOLDERS = (".", "src", "lib", "python")


@dataclass(frozen=True)
class MissingModule:
    name: str
    is_projects: bool  # its source is in the project
    provider: str | None  # the installed package that has its top-level module


def missing_module(failed: FailedRun, project: Path) -> MissingModule | None:
    """Return the module whose import ended the run."""
    match = _NO_MODULE.search(failed.chain[-1].message)
    if not match:
        return None
    top = match[1].partition(".")[0]
    providers = [name for name, listing in failed.listings.items() if top in listing.top_modules]
    places = [project / folder / name for folder in _SOURCE_FOLDERS for name in (top, f"{top}.py")]
    return MissingModule(match[1], any(place.exists() for place in places), min(providers, default=None))


def users_line(failed: FailedRun, project: Path) -> str | None:
    """Return `file:line` if the error was raised in a file of the project, and is about that code."""
    if not failed.last_frames or any(_NOT_ABOUT_CODE.search(raised.kind) for raised in failed.chain):
        return None
    frame = failed.last_frames[0]
    if not frame.has_file or PACKAGES_FOLDER.search(frame.file):
        return None
    path = Path(frame.file).resolve()
    if path.is_file() and (path.is_relative_to(project.resolve()) or path.is_relative_to(Path.cwd())):
        return f"{os.path.relpath(path)}:{frame.number}"
    return None
