"""Requirements and constraints files."""

from __future__ import annotations

import re

from bisect_deps.model.packages import normalise
from bisect_deps.pins.editor import Editor, Entry, parse, respecified

_LINE = re.compile(r"^[ \t]*([A-Za-z0-9](?:\\\r?\n|[^\r\n])*?)(?=[ \t]+(?:#|--)|[ \t]*\r?$)", re.MULTILINE)
_CONTINUATION = re.compile(r"\\\r?\n")


class RequirementsEditor(Editor):
    @property
    def holds_constraints(self) -> bool:
        """Only the name can tell: the syntax is the same."""
        return "constraint" in self.path.name.lower()

    @property
    def uv_can_read(self) -> bool:
        return not self.holds_constraints

    def entries(self) -> list[Entry]:
        constraints, name = self.holds_constraints, self.path.name.lower()
        return [
            Entry(normalise(requirement.name), requirement, *line.span(1), constraints, constraints and "build" in name)
            for line in _LINE.finditer(self.text)
            if (requirement := parse(_CONTINUATION.sub(" ", line[1])))
        ]

    def respell(self, entry: Entry, specifier: str) -> str:
        return respecified(_CONTINUATION.sub(" ", self.spelling(entry)), specifier)

    def add(self, requirement: str, *, near: list[str], for_builds: bool) -> str | None:
        self.insert_lines(len(self.text), [requirement])
        return None

    def remove(self, entry: Entry) -> None:
        self.delete_lines(entry.start, entry.end)
