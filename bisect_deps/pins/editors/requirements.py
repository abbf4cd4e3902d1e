"""Requirements and constraints files."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import ClassVar

from bisect_deps.model.pins import Pin
from bisect_deps.pins.editor import Editor, Entry
from bisect_deps.pins.requirement_text import parse_requirement, respecified

_LINE = re.compile(r"^[ \t]*([A-Za-z0-9](?:\\\r?\n|[^\r\n])*?)(?=[ \t]+(?:#|--)|[ \t]*\r?$)", re.MULTILINE)
_CONTINUATION = re.compile(r"\\\r?\n")


class RequirementsEditor(Editor):
    rank = 100  # the last, since it takes any file
    usual_places: ClassVar[Mapping[str, int]] = {
        "requirements.in": 10,
        "requirements.txt": 30,
        "requirements/*.in": 40,
        "constraints.txt": 50,
    }

    @classmethod
    def recognises(cls, path: Path, text: str) -> bool:
        return True

    @property
    def holds_constraints(self) -> bool:
        """Whether this is a constraints file. Only its name can tell, since the syntax is the same."""
        return "constraint" in self.path.name.lower()

    @property
    def holds_build_constraints(self) -> bool:
        return self.holds_constraints and "build" in self.path.name.lower()

    @property
    def uv_can_read(self) -> bool:
        return not self.holds_constraints

    @property
    def declares_dependencies(self) -> bool:
        """True even without entries: the file may include others, or wait for its first constraint."""
        return True

    def entries(self) -> list[Entry]:
        entries = []
        for line in _LINE.finditer(self.text):
            if requirement := parse_requirement(_CONTINUATION.sub(" ", line[1])):
                entry = Entry(
                    requirement,
                    line.start(1),
                    line.end(1),
                    is_constraint=self.holds_constraints,
                    for_builds=self.holds_build_constraints,
                )
                entries.append(entry)
        return entries

    def respell(self, entry: Entry, pin: Pin) -> str:
        return respecified(_CONTINUATION.sub(" ", self.spelling(entry)), pin)

    def add(self, pin: Pin, *, near: Sequence[str], for_builds: bool) -> None:
        self.append_lines([str(pin)])

    def remove(self, entry: Entry) -> None:
        self.delete_lines(entry.start, entry.end)


EDITOR = RequirementsEditor
