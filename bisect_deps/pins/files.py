"""Which editor understands a file."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from bisect_deps.model.errors import input_error
from bisect_deps.pins.editor import Editor
from bisect_deps.pins.editors import all_editors
from bisect_deps.snapshots.layout import Layout
from bisect_deps.snapshots.recognition import relock_command
from bisect_deps.textfile import read_text


def open_editor(path: Path) -> Editor:
    """Open a file, which need not exist yet. Raise BisectError for a generated lock."""
    if command := relock_command(path):
        cause = f"it is a generated lock; name its source with --pin-in, and then relock with: {command}"
        raise input_error(str(path), None, cause)
    editor_class = _editor_class(path)
    return editor_class(path)


def locks_beside(path: Path) -> Iterator[tuple[Path, str]]:
    """Yield the generated locks that this file is the source of, each with the command that relocks it."""
    for lock in _editor_class(path).possible_locks(path):
        if lock == path:
            continue
        if command := relock_command(lock):
            yield lock, command


def locks_made_stale(edited: Iterable[Path]) -> dict[Path, str]:
    """Return the locks that edits of these files outdate, with their commands. A workspace's are at its root."""
    locks: dict[Path, str] = {}
    for path in edited:
        source = Path(os.path.abspath(path))
        locks.update(locks_beside(source))
        if source.name == "pyproject.toml":
            locks.update(locks_beside(Layout(source).workspace.pyproject))
    return locks


def _editor_class(path: Path) -> type[Editor]:
    text = ""
    if path.exists():
        text = read_text(path)
    return next(editor for editor in all_editors() if editor.recognises(path, text))
