"""Shell scripts and Dockerfiles: the pin joins the install command, and a guard follows it."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import ClassVar

from bisect_deps.model.errors import input_error
from bisect_deps.model.pins import Pin
from bisect_deps.pins.editor import Editor, Entry, Guard
from bisect_deps.pins.requirement_text import respecified
from bisect_deps.pins.shell.guard import as_docker_instruction, find_guard, guard_command
from bisect_deps.pins.shell.guard_place import place_for_guard
from bisect_deps.pins.shell.installs import Install, find_installs, most_relevant
from bisect_deps.pins.shell.statements import is_dockerfile, split_statements, unquoted

# Such as `pip3 --quiet install`, outside a comment.
_RUNS_PIP = re.compile(r"""^[^#\n]*\bpip[\d.]*['"]? +(\S+ +)*install\b""", re.MULTILINE)


class ScriptEditor(Editor):
    rank = 50  # after the formats that may quote a `pip install`
    usual_places: ClassVar[Mapping[str, int]] = {"Dockerfile": 60, "install*.sh": 70, "*/install*.sh": 80, "*.sh": 90}

    def __init__(self, path: Path) -> None:
        # These run pip too, but within a syntax of their own, which an edit would break.
        if path.suffix in (".yml", ".yaml") or path.name == "Makefile":
            raise input_error(str(path), None, "pins go in requirements, pyproject.toml, shell scripts and Dockerfiles")
        super().__init__(path)

    @classmethod
    def recognises(cls, path: Path, text: str) -> bool:
        if path.suffix in (".sh", ".bash") or text.startswith("#!"):
            return True
        return is_dockerfile(text) or bool(_RUNS_PIP.search(text))

    def entries(self) -> list[Entry]:
        return [entry for install in self._installs() for entry in install.entries]

    def requirement_files(self) -> list[str]:
        paths = []
        for install in self._installs():
            for name in install.requirement_files:
                if path := self._locate(name):
                    paths.append(path)
        return paths

    @property
    def declares_dependencies(self) -> bool:
        return bool(self._installs())

    def check(self) -> None:
        if not self._installs():
            raise input_error(str(self.path), None, "it has no `pip install` or `uv pip install` command to pin in")

    def add(self, pin: Pin, *, near: Sequence[str], for_builds: bool) -> None:
        self.check()
        install = most_relevant(self._installs(), near)
        self.insert(install.program[-1].end, " " + shlex.quote(str(pin)))

    def remove(self, entry: Entry) -> None:
        start = entry.start
        if self.text[start - 1] == " ":
            start -= 1
        self.splice(start, entry.end, "")

    def respell(self, entry: Entry, pin: Pin) -> str:
        return shlex.quote(respecified(unquoted(self.spelling(entry)), pin))

    def comment_position(self, entry: Entry) -> int:
        """Return the start of the whole statement, since a comment inside it would cut it short."""
        return self.line_start(self._install_of(entry).statement.start)

    def add_guard(self, wanted: Guard) -> None:
        entry = next(entry for entry in self.entries() if entry.name == wanted.pin.name)
        install = self._install_of(entry)
        place = place_for_guard(self, install.statement)
        guard = guard_command(install.python, entry, self.path.name)
        if place is None or guard is None:
            return
        if is_dockerfile(self.text) and not install.statement.in_heredoc:
            guard = as_docker_instruction(guard, install.statement)
        self.insert_lines(place.position, [place.indent + guard])

    def remove_guard(self, name: str) -> None:
        position = find_guard(self.text, name)
        if position is not None:
            self.delete_lines(position, position)

    def _installs(self) -> list[Install]:
        return find_installs(split_statements(self.text))

    def _install_of(self, entry: Entry) -> Install:
        return next(install for install in self._installs() if entry in install.entries)

    def _locate(self, name: str) -> str | None:
        """Find a file that the script names. It may run in another folder, or in an image that has a copy."""
        folder = self.path.parent
        for path in name, str(folder / name), str(folder / os.path.basename(name)):
            if os.path.isfile(path):
                return path
        return None


EDITOR = ScriptEditor
