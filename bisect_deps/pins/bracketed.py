"""Adds and removes the items of a list in brackets, which TOML, Python and YAML all spell alike."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from bisect_deps.pins.edited_file import EditedFile

_DEFAULT_INDENT = "    "
_END_OF_LINE = re.compile(r"[ \t]*(?:,[ \t]*)?(?:#[^\n]*)?\r?\n")  # after an item, or an opening bracket
_COMMA = re.compile(r"(?:\s|#[^\n]*\n)*,")
_SEPARATOR = re.compile(r"(?:[ \t]*, ?)?")


@dataclass(frozen=True)
class Span:
    start: int
    end: int


@dataclass(frozen=True)
class BracketedList:
    """A list as it stands in the file. It holds for one edit, and `remove` undoes `insert` byte for byte."""

    file: EditedFile
    start: int  # of the opening bracket
    items: Sequence[Span]

    def insert(self, index: int, spelling: str) -> None:
        """Add an item, on a line of its own if its neighbour has one."""
        if index == 0:
            self._insert_first(spelling)
            return
        file = self.file
        previous = self.items[index - 1]
        comma = _COMMA.match(file.text, previous.end)
        next_line = file.line_end(previous.end)
        line = file.indent_at(previous.start) + spelling
        if not self._is_alone(previous) or (comma and comma.end() > next_line):
            file.insert(previous.end, self._separator() + spelling)
        elif comma:
            file.insert_lines(next_line, [line + ","])
        else:
            file.insert_lines(next_line, [line])
            file.insert(previous.end, ",")

    def remove(self, index: int) -> None:
        file = self.file
        item = self.items[index]
        comma = _COMMA.match(file.text, item.end)
        if self._is_alone(item):
            if comma and comma.end() > file.line_end(item.end):
                file.splice(comma.end() - 1, comma.end(), "")
            file.delete_lines(item.start, item.end)
            if not comma and index > 0:
                self._drop_comma_after(self.items[index - 1])
        elif index > 0 and "\n" not in file.text[self.items[index - 1].end : item.start]:
            file.splice(self.items[index - 1].end, item.end, "")
            if not comma and self._needs_its_last_comma():
                file.insert(self.items[0].end, ",")
        else:
            separator = _SEPARATOR.match(file.text, item.end)
            assert separator
            file.splice(item.start, separator.end(), "")

    def _insert_first(self, spelling: str) -> None:
        file = self.file
        inside = self.start + 1
        if _END_OF_LINE.match(file.text, inside):
            indent = file.indent_at(self.start) + _DEFAULT_INDENT
            if self.items:
                indent = file.indent_at(self.items[0].start)
            file.insert_lines(file.line_end(inside), [f"{indent}{spelling},"])
        elif self.items:
            file.insert(self.items[0].start, spelling + self._separator())
        elif self._is_tuple():
            file.insert(inside, spelling + ",")
        else:
            file.insert(inside, spelling)

    def _is_alone(self, item: Span) -> bool:
        """Say whether the item's line holds nothing else, but for a comma and a comment."""
        before = self.file.text[self.file.line_start(item.start) : item.start]
        return not before.strip() and bool(_END_OF_LINE.match(self.file.text, item.end))

    def _is_tuple(self) -> bool:
        return self.file.text[self.start] == "("

    def _needs_its_last_comma(self) -> bool:
        """Say whether to remove an item leaves a tuple of one, which without a comma is a string."""
        return self._is_tuple() and len(self.items) == 2

    def _separator(self) -> str:
        if len(self.items) > 1 and self.file.text[self.items[0].end : self.items[1].start] == ",":
            return ","
        return ", "

    def _drop_comma_after(self, item: Span) -> None:
        comma = _COMMA.match(self.file.text, item.end)
        if comma and not self._needs_its_last_comma():
            self.file.splice(comma.end() - 1, comma.end(), "")


def line_start_outside(file: EditedFile, position: int, strings: Sequence[Span]) -> int:
    """Return the nearest start of a line, at or above this position, that is not inside one of these strings."""
    start = file.line_start(position)
    for string in sorted(strings, key=lambda span: span.start, reverse=True):
        if string.start < start < string.end:
            start = file.line_start(string.start)
    return start
