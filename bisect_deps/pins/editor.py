"""What the editors have in common. They change spans of the text, so all else stays byte for byte."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement

from bisect_deps.model.errors import input_error
from bisect_deps.textfile import read_bytes, sniff_encoding


@dataclass(frozen=True)
class Entry:
    """A requirement in the file."""

    name: str
    requirement: Requirement
    start: int
    end: int
    is_constraint: bool = False  # limits a version, and asks for no package
    for_builds: bool = False
    group: str | None = None  # the extra or dependency group that it is in


def parse(text: str) -> Requirement | None:
    try:
        return Requirement(text)
    except InvalidRequirement:
        return None


def split(pin: str) -> tuple[str, str]:
    """One of our own pins, as its name and its specifier or `@ URL`."""
    name, specifier = re.findall(r"([\w.-]+) ?(.*)", pin)[0]
    return name, specifier


def respecified(text: str, specifier: str) -> str:
    """A requirement with another specifier, or `@ URL`. Its name, extras and marker stay as they are spelled."""
    match = re.fullmatch(r"(\s*[\w.-]+\s*(?:\[[^\]]*\])?)(\s*@\s*\S+|[^;]*?)(\s*;.*)?", text, re.DOTALL)
    assert match
    marker = match[3] or ""
    if specifier.startswith("@"):
        return f"{match[1].rstrip()} {specifier}" + (f" {marker.strip()}" if marker else "")
    return match[1].rstrip() + specifier + marker


class Editor(ABC):
    def __init__(self, path: Path) -> None:
        self.path = path
        self.original = read_bytes(path) if path.exists() else None
        self._bom, self._encoding = sniff_encoding(self.original or b"")
        try:
            self.text = (self.original or b"")[len(self._bom) :].decode(self._encoding, "surrogateescape")
        except UnicodeError as error:
            raise input_error(str(path), 1, f"cannot be decoded: {error}") from None
        self.newline = "\r\n" if 2 * self.text.count("\r\n") > self.text.count("\n") else "\n"

    @property
    def content(self) -> bytes:
        return self._bom + self.text.encode(self._encoding, "surrogateescape")

    @abstractmethod
    def entries(self) -> list[Entry]: ...

    @abstractmethod
    def add(self, requirement: str, *, near: list[str], for_builds: bool) -> str | None:
        """`near` names the packages that bring it in. Returns what had to be created to hold it, if anything."""

    @abstractmethod
    def remove(self, entry: Entry) -> None: ...

    @property
    def uv_can_read(self) -> bool:
        """Whether to resolve the file itself, with its includes and index lines, in place of its entries."""
        return False

    def check(self) -> None:
        """Raise BisectError if the file cannot take a pin."""
        self.entries()

    def requirement_files(self) -> list[str]:
        """Return the other files that this one installs from."""
        return []

    def respell(self, entry: Entry, specifier: str) -> str:
        """The entry's text with another specifier."""
        return respecified(self.spelling(entry), specifier)

    def comment_position(self, entry: Entry) -> int:
        return self.line_start(entry.start)

    def tidy(self, made: str | None) -> None:  # noqa: B027
        """Remove what `add` created, if it is empty again."""

    def guard(self, entry: Entry) -> None:  # noqa: B027
        """Check the installed version right after the install, where the file runs one."""

    def spelling(self, entry: Entry) -> str:
        return self.text[entry.start : entry.end]

    def splice(self, start: int, end: int, text: str) -> None:
        self.text = self.text[:start] + text + self.text[end:]

    def line_start(self, position: int) -> int:
        return self.text.rfind("\n", 0, position) + 1

    def line_end(self, position: int) -> int:
        """Just past the line's ending."""
        return self.text.find("\n", position) + 1 or len(self.text)

    def line_number(self, position: int) -> int:
        return self.text.count("\n", 0, position) + 1

    def indent_at(self, position: int) -> str:
        line = self.text[self.line_start(position) : self.line_end(position)]
        return line[: len(line) - len(line.lstrip(" \t"))]

    def insert_lines(self, position: int, lines: list[str]) -> None:
        if position == len(self.text) and self.text and not self.text.endswith("\n"):
            self.text += "".join(self.newline + line for line in lines)  # so that the file still ends without one
        else:
            self.splice(position, position, "".join(line + self.newline for line in lines))

    def delete_lines(self, first: int, last: int) -> None:
        """The lines that hold these two positions, and those between."""
        start, end = self.line_start(first), self.line_end(last)
        if not self.text[start:end].endswith("\n"):
            start = len(self.text[:start].removesuffix("\n").removesuffix("\r"))
        self.splice(start, end, "")
