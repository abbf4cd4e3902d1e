"""Requirements and constraints files."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import ClassVar

from bisect_deps.model.pins import Pin
from bisect_deps.pins.editor import Editor, Entry
from bisect_deps.pins.requirement_text import parse_requirement, respecified
from bisect_deps.snapshots.requirement_lines import logical_lines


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
        for line in logical_lines(self.text):
            if requirement := parse_requirement(line.requirement):
                entry = Entry(
                    requirement,
                    line.start,
                    line.end,
                    is_constraint=self.holds_constraints,
                    for_builds=self.holds_build_constraints,
                )
                entries.append(entry)
        return entries

    def respell(self, entry: Entry, pin: Pin) -> str:
        """Return the entry on one line, even if it was continued over several."""
        line = next(line for line in logical_lines(self.text) if line.start == entry.start)
        return respecified(line.requirement, pin)

    def add(self, pin: Pin, *, near: Sequence[str], for_builds: bool) -> None:
        self.append_lines([str(pin)])

    def remove(self, entry: Entry) -> None:
        self.delete_lines(entry.start, entry.end)


EDITOR = RequirementsEditor
