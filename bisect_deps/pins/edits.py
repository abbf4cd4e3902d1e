"""The user's files, as one edit leaves them. Nothing is written."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from bisect_deps.pins.editor import Editor
from bisect_deps.pins.files import open_editor
from bisect_deps.snapshots.recognition import relock_command


class Edits:
    """Each file is opened once, under however many names it is reached."""

    def __init__(self) -> None:
        self._editors: dict[Path, Editor] = {}

    def open(self, path: Path) -> Editor:
        if path.resolve() not in self._editors:
            self._editors[path.resolve()] = open_editor(path)
        return self._editors[path.resolve()]

    def with_includes(self, paths: Iterable[Path]) -> list[Editor]:
        """Open these files and all that they include, each once. Generated locks are left out."""
        found: list[Editor] = []
        queue = list(paths)
        while queue:
            editor = self.open(queue.pop(0))
            if editor not in found:
                found.append(editor)
                queue += [path for path in editor.includes() if path.is_file() and not relock_command(path)]
        return found

    @property
    def opened(self) -> list[Editor]:
        return list(self._editors.values())

    @property
    def changed(self) -> list[Editor]:
        return [editor for editor in self._editors.values() if editor.is_changed]

    def copy(self) -> Edits:
        """Return the same edits, which can be taken further without touching these."""
        other = Edits()
        for editor in self._editors.values():
            other.open(editor.path).continue_from(editor)
        return other
