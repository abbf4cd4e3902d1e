"""Tells the user which lines were guessed at or left out."""

from __future__ import annotations

from dataclasses import dataclass, field


@dataclass
class Remarks:
    file: str
    text: str
    _made: list[tuple[int, str]] = field(default_factory=list)

    def line(self, position: int) -> int:
        return self.text.count("\n", 0, max(position, 0)) + 1

    def place(self, position: int) -> str:
        return f"{self.file}:{self.line(position)}"

    def add(self, position: int, remark: str) -> None:
        self._made.append((position, f"{self.place(position)}: {' '.join(remark.split())}"))

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(note for _, note in sorted(self._made)))
