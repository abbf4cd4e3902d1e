"""Finds, adds and removes values in the text of any TOML file, and leaves its layout alone."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from bisect_deps.model.errors import input_error
from bisect_deps.pins.edited_file import EditedFile
from bisect_deps.pins.editor import Made

Keys = tuple[str, ...]  # the way to a table, or to a value in one
Address = tuple[str | int, ...]  # the way to any value, which may be an item of an array
Span = tuple[int, int]

_PLACEHOLDER = "@bisect-deps@"
_NUMBERED_PLACEHOLDER = re.compile(rf'"{_PLACEHOLDER}(?P<number>\d+)"')
_DEFAULT_INDENT = "    "
# A line such as `[tool.uv]` or `[[tool.uv.index]]  # ours`.
_ANY_HEADER = re.compile(r"""^[ \t]*\[\[?[\w."' -]+\]\]?[ \t]*(?:#.*)?\r?$""", re.MULTILINE)
_SEPARATOR = re.compile(r"[ \t]*,? ?")  # after an item of an array


def value_at(document: Any, address: Address) -> Any:
    """Return the value, or None if a key on the way to it is missing."""
    value = document
    for key in address:
        if isinstance(key, int):
            value = value[key]
        elif isinstance(value, dict):
            value = value.get(key)
        else:
            return None
    return value


def quoted(text: str, *, like: str = '"') -> str:
    """Spell a TOML string, if possible with the same kind of quotes as the string `like`."""
    if like.startswith("'") and "'" not in text:
        return f"'{text}'"
    return json.dumps(text)


def unquoted(spelling: str) -> str:
    return str(tomlkit.value(spelling))


class TomlEdits:
    """Values that are passed in are spelled as TOML already."""

    def __init__(self, file: EditedFile) -> None:
        self._file = file

    def parse(self) -> Any:
        """Parse the text as it stands."""
        try:
            return tomlkit.parse(self._file.text)
        except TOMLKitError as error:
            raise input_error(str(self._file.path), getattr(error, "line", 1), f"not valid TOML: {error}") from None

    def spans(self, addresses: Sequence[Address]) -> list[Span]:
        """Return where each of these values starts and ends.

        tomlkit keeps no positions, but it does keep the text. So swap each value for a placeholder, and see where
        that lands.
        """
        document = self.parse()
        lengths = []
        for number, address in enumerate(addresses):
            lengths.append(len(value_at(document, address).as_string()))
            parent = value_at(document, address[:-1])
            parent[address[-1]] = f"{_PLACEHOLDER}{number}"

        spans = {}
        shift = 0  # how much longer the values so far are than their placeholders
        for placeholder in _NUMBERED_PLACEHOLDER.finditer(tomlkit.dumps(document)):
            number = int(placeholder["number"])
            start = placeholder.start() + shift
            spans[number] = (start, start + lengths[number])
            shift += lengths[number] - len(placeholder[0])
        return [spans[number] for number in range(len(addresses))]

    def follows_key(self, start: int) -> bool:
        """Say whether the value that starts here belongs to a key, and is no item of an array."""
        return self._file.text[:start].rstrip(" \t").endswith("=")

    def add_item(self, array: Keys, value: str) -> Made | None:
        """Add an item to an array, which is created if it is missing."""
        made = None
        if value_at(self.parse(), array) is None:
            empty_array = f"[{self._file.newline}]"
            made = self.add_key(array[:-1], array[-1], empty_array) or Made.KEY
        self._insert_first_item(array, value)
        return made

    def add_key(self, table: Keys, key: str, value: str) -> Made | None:
        """Add a key to the end of a table, which is created if it is missing."""
        file = self._file
        before = file.text
        line = f"{tomlkit.key(key).as_string()} = {value}"
        if header := self._header(table):
            file.insert_lines(self._end_of_table(header), [line])
            made = None
        else:
            file.append_lines(["", f"[{'.'.join(table)}]", line])
            made = Made.TABLE
        if _is_valid(file.text):
            return made
        # The table is spelled inline, or with dotted keys.
        file.text = before
        self._let_tomlkit_add(table, key, value)
        return None

    def remove_value(self, start: int, end: int) -> None:
        """Remove a key's line, or an item of an array with its comma."""
        file = self._file
        separator = _SEPARATOR.match(file.text, end)
        assert separator
        before = file.text[file.line_start(start) : start]
        after = file.text[separator.end() : file.line_end(end)]
        shares_its_line = before.strip() or after.strip()
        if self.follows_key(start) or not shares_its_line:
            file.delete_lines(start, end)
        else:
            file.splice(start, separator.end(), "")

    def remove_array_if_empty(self, array: Keys) -> None:
        if value_at(self.parse(), array) == []:
            start, end = self.spans([array])[0]
            self._file.delete_lines(start, end)

    def remove_table_if_empty(self, table: Keys) -> None:
        """Remove the header of an empty table, with the blank line that `add_key` put above it."""
        header = self._header(table)
        if not header:
            return
        below = self._file.text[header.end() :].lstrip()
        if below and not below.startswith("["):
            return
        start = header.start()
        if self._file.text[:start].endswith(("\n\n", "\n\r\n")):
            start -= 1
        self._file.delete_lines(start, header.end())

    def _insert_first_item(self, array: Keys, value: str) -> None:
        """Put an item at the front, where no other line needs a comma added."""
        file = self._file
        start, end = self.spans([array])[0]
        inside = start + len("[")
        next_line = file.line_end(start)
        if _is_blank_or_comment(file.text[inside:next_line]):
            file.insert_lines(next_line, [f"{self._indent_of_items(next_line)}{value},"])
        elif file.text[inside : end - len("]")].strip():
            file.insert(inside, f"{value}, ")
        else:
            file.insert(inside, value)

    def _indent_of_items(self, first_line: int) -> str:
        if self._file.text[first_line:].lstrip().startswith("]"):
            return _DEFAULT_INDENT
        return self._file.indent_at(first_line)

    def _header(self, table: Keys) -> re.Match[str] | None:
        dotted_name = r"\s*\.\s*".join(table)
        return re.search(rf"^[ \t]*\[\s*{dotted_name}\s*\]", self._file.text, re.MULTILINE)

    def _end_of_table(self, header: re.Match[str]) -> int:
        """Return the end of the table's last line, above the blank lines and comments that lead into the next."""
        body = _ANY_HEADER.split(self._file.text[header.end() :])[0]
        lines = body.splitlines(keepends=True)  # the first is the rest of the header's own line
        while len(lines) > 1 and _is_blank_or_comment(lines[-1]):
            lines.pop()
        last_character = header.end() + len("".join(lines)) - 1
        return self._file.line_end(last_character)

    def _let_tomlkit_add(self, table: Keys, key: str, value: str) -> None:
        document = self.parse()
        parent = document
        for name in table:
            parent = parent.setdefault(name, {})
        parent[key] = tomlkit.value(value)
        self._file.text = tomlkit.dumps(document)


def _is_blank_or_comment(line: str) -> bool:
    return not line.strip() or line.lstrip().startswith("#")


def _is_valid(text: str) -> bool:
    try:
        tomlkit.parse(text)
    except TOMLKitError:
        return False
    return True
