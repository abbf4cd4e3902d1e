"""A text file that is changed in memory, span by span, so that all else stays byte for byte."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from bisect_deps.model.errors import input_error
from bisect_deps.textfile import read_bytes, sniff_encoding


class EditedFile:
    """Positions are offsets into `text`. An edit moves all that comes after it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.original: bytes | None = None  # None for a file that does not exist yet
        if path.exists():
            self.original = read_bytes(path)
        self.replace_content(self.original or b"")

    def replace_content(self, data: bytes) -> None:
        """Take these bytes as the whole edited file, with their own encoding and line endings."""
        self._bom, self._encoding = sniff_encoding(data)
        try:
            self.text = data.removeprefix(self._bom).decode(self._encoding, "surrogateescape")
        except UnicodeError as error:
            raise input_error(str(self.path), 1, f"cannot be decoded: {error}") from None
        self.newline = _commonest_newline(self.text)

    @property
    def content(self) -> bytes:
        """The edited text, in the file's own encoding."""
        return self._bom + self.text.encode(self._encoding, "surrogateescape")

    @property
    def is_changed(self) -> bool:
        return self.content != (self.original or b"")

    def continue_from(self, other: EditedFile) -> None:
        """Take over the edits of another copy of this file."""
        self.original = other.original
        self.replace_content(other.content)
        self.newline = other.newline

    def line_start(self, position: int) -> int:
        return self.text.rfind("\n", 0, position) + 1

    def line_end(self, position: int) -> int:
        """Return the position just past the line's ending."""
        newline = self.text.find("\n", position)
        if newline == -1:
            return len(self.text)
        return newline + 1

    def line_number(self, position: int) -> int:
        return self.text.count("\n", 0, position) + 1

    def place(self, position: int) -> str:
        """Name the file and line, for a message."""
        return f"{self.path}:{self.line_number(position)}"

    def indent_at(self, position: int) -> str:
        line = self.text[self.line_start(position) : self.line_end(position)]
        return line.removesuffix(line.lstrip(" \t"))

    def splice(self, start: int, end: int, text: str) -> None:
        self.text = self.text[:start] + text + self.text[end:]

    def insert(self, position: int, text: str) -> None:
        self.splice(position, position, text)

    def insert_lines(self, position: int, lines: Sequence[str]) -> None:
        """Insert whole lines at the start of a line, or at the end. A file without a final newline stays so."""
        lacks_final_newline = self.text != "" and not self.text.endswith("\n")
        if position == len(self.text) and lacks_final_newline:
            self.text += "".join(self.newline + line for line in lines)
        else:
            self.insert(position, "".join(line + self.newline for line in lines))

    def append_lines(self, lines: Sequence[str]) -> None:
        self.insert_lines(len(self.text), lines)

    def delete_lines(self, first: int, last: int) -> None:
        """Delete the lines that hold these two positions, and those between."""
        start, end = self.line_start(first), self.line_end(last)
        if not self.text[start:end].endswith("\n"):  # the file has no final newline, and stays so
            start = len(self.text[:start].removesuffix("\n").removesuffix("\r"))
        self.splice(start, end, "")


def _commonest_newline(text: str) -> str:
    windows = text.count("\r\n")
    unix = text.count("\n") - windows
    if windows > unix:
        return "\r\n"
    return "\n"
