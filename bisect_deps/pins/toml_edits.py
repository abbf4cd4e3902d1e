"""Finds, adds and removes values in the text of any TOML file, and leaves its layout alone."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import tomlkit

from bisect_deps.model.errors import BisectError
from bisect_deps.pins.bracketed import BracketedList, line_start_outside
from bisect_deps.pins.edited_file import EditedFile
from bisect_deps.pins.editor import Made
from bisect_deps.pins.toml_layout import Address, Keys, Layout
from bisect_deps.textfile import parse_toml

_layout_of = lru_cache(maxsize=16)(Layout)
_parsed = lru_cache(maxsize=16)(parse_toml)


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
    is_literal = like.startswith("'") and "'" not in text and text.isprintable()
    return tomlkit.string(text, literal=is_literal).as_string()


def is_toml(text: str) -> bool:
    try:
        _parsed(text, "")
    except BisectError:
        return False
    return True


class TomlEdits:
    """Values that are passed in are spelled as TOML already."""

    def __init__(self, file: EditedFile) -> None:
        self._file = file

    def parse(self) -> dict[str, Any]:
        """Parse the text as it stands. The result is shared, and must not be changed."""
        return _parsed(self._file.text, str(self._file.path))

    @property
    def layout(self) -> Layout:
        self.parse()  # which raises for a text that is not valid
        return _layout_of(self._file.text)

    def spelling(self, address: Address) -> str:
        span = self.layout.values[address]
        return self._file.text[span.start : span.end]

    def comment_position(self, position: int) -> int:
        """Return the nearest start of a line, at or above this position, where a comment is a comment."""
        strings = [span for span in self.layout.values.values() if self._file.text[span.start] in "'\""]
        return line_start_outside(self._file, position, strings)

    def add_item(self, array: Keys, index: int, value: str) -> Made | None:
        """Add an item to an array, which is created if it is missing."""
        made = None
        if value_at(self.parse(), array) is None:
            made = self.add_key(array[:-1], array[-1], self._new_array) or Made.KEY
        self._array(array).insert(index, value)
        return made

    def add_key(self, table: Keys, key: str, value: str, *, after: str | None = None) -> Made | None:
        """Add a key to a table, after another or else at its end. The table is created if it is missing."""
        file = self._file
        if self._owner_of(table) != table:
            before = file.text
            file.append_lines(["", f"[{_dotted(table)}]", f"{_dotted([key])} = {value}"])
            if is_toml(file.text):
                return Made.TABLE
            file.text = before  # the table is spelled with dotted keys, or is part of an inline one

        owner = self._owner_of(table)
        pair = f"{_dotted([*table[len(owner) :], key])} = {value}"
        layout = self.layout
        if owner in layout.values:
            inline = self._inline_table(owner)
            inline.insert(len(inline.items), pair)
            return None
        if after and (neighbour := layout.pairs.get((*table, after))):
            previous = neighbour.span
        elif pairs := layout.pairs_in(owner):
            previous = pairs[-1]
        else:
            previous = layout.headers[owner]
        file.insert_lines(file.line_end(previous.end), [file.indent_at(previous.start) + pair])
        return None

    def remove(self, address: Address) -> None:
        """Remove an item of an array, or a key with its value, or a table with its keys."""
        layout = self.layout
        last = address[-1]
        if address in layout.headers:
            spans = [layout.headers[address], *layout.pairs_in(address)]
            self._file.delete_lines(spans[0].start, spans[-1].end)
        elif isinstance(last, int):
            self._array(address[:-1]).remove(last)
        elif address not in layout.pairs:  # a table that is spelled with dotted keys
            for key in value_at(self.parse(), address):
                self.remove((*address, key))
        elif layout.pairs[address].owner in layout.values:
            inline = self._inline_table(layout.pairs[address].owner)
            inline.remove(inline.items.index(layout.pairs[address].span))
        else:
            span = layout.pairs[address].span
            self._file.delete_lines(span.start, span.end)

    def remove_new_array(self, candidates: Sequence[Keys]) -> None:
        """Remove the first of these arrays that is empty, and spelled as `add_item` makes them."""
        for array in candidates:
            if value_at(self.parse(), array) == [] and "\n" in self.spelling(array):
                self.remove(array)
                return

    def remove_new_table(self, candidates: Sequence[Keys]) -> None:
        """Remove the last header of these that has nothing under it, with the blank line that `add_key` put above."""
        text = self._file.text
        for table, header in reversed(self.layout.headers.items()):
            if table in candidates and text[header.end :].lstrip()[:1] in ("", "["):
                start = header.start
                if text[:start].endswith(("\n\n", "\n\r\n")):
                    start -= 1
                self._file.delete_lines(start, header.end)
                return

    @property
    def _new_array(self) -> str:
        return f"[{self._file.newline}]"

    def _array(self, array: Address) -> BracketedList:
        return BracketedList(self._file, self.layout.values[array].start, self.layout.items_of(array))

    def _inline_table(self, table: Address) -> BracketedList:
        return BracketedList(self._file, self.layout.values[table].start, self.layout.pairs_in(table))

    def _owner_of(self, table: Keys) -> Keys:
        """Return the table itself if it has a header or braces, or else the nearest one around it that has."""
        while table and table not in self.layout.headers and table not in self.layout.values:
            table = table[:-1]
        return table


def _dotted(keys: Sequence[str]) -> str:
    return ".".join(tomlkit.key(key).as_string() for key in keys)
