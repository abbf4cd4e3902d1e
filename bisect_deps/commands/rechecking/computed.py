"""Projects whose requirements are known only to their build, as when a setup.py reads them from other files."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

from bisect_deps.commands.rechecking.additions import can_be_resolved
from bisect_deps.pins.checking.project import Project
from bisect_deps.pins.computed_setup import files_read_by
from bisect_deps.pins.edits import Edits
from bisect_deps.sides.finding.setup_extras import setup_extras
from bisect_deps.snapshots.projects import PROJECT_FILES
from bisect_deps.snapshots.target import Target


def lists_read_by(files: Sequence[Path]) -> list[Path]:
    """Return the requirements files that a setup.py among these files reads."""
    read = [each for file in files if file.name == "setup.py" for each in files_read_by(file)]
    return [file for file in read if can_be_resolved(file)]


def lines_for_extras(files: Sequence[Path], edits: Edits, target: Target) -> Iterator[str]:
    """Yield a requirement for each project that may have chosen extras which its file does not spell out."""
    for project in _projects_among(files, edits):
        if project.lists_its_extras:
            continue
        chosen = {*target.extras, *target.extras_among(setup_extras(project.folder))}
        if unread := sorted(chosen - set(project.extras)):
            yield f"-e {project.folder.as_uri()}[{','.join(unread)}]"


def with_fresh_metadata(files: Sequence[Path], edits: Edits) -> Edits:
    """Return the edits with each such project's file touched. uv reuses its last build until that file changes."""
    touched = edits.copy()
    for project in _projects_among(files, edits):
        is_computed = not project.lists_its_extras or "dependencies" in project.metadata.get("dynamic", [])
        if edits.changed and is_computed:
            touched.open(project.file).append_lines(["#"])
    return touched


def _projects_among(files: Sequence[Path], edits: Edits) -> list[Project]:
    return [Project(file, edits) for file in files if file.name in PROJECT_FILES]
