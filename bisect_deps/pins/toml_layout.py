"""Where the values and tables of a valid TOML text are. No TOML library keeps positions."""

from __future__ import annotations

import re
from dataclasses import dataclass

from bisect_deps.pins.bracketed import Span
from bisect_deps.textfile import parse_toml

Keys = tuple[str, ...]  # the way to a table, or to a value in one
Address = tuple[str | int, ...]  # the way to any value, which may be an item of an array

_STRING = "|".join(
    [
        r'"""(?:\\.|[^\\])*?"{3,5}',
        r"'''.*?'{3,5}",
        r'"(?:\\.|[^"\\])*"',
        r"'[^']*'",
    ]
)
_KEY = re.compile(rf"""(?:{_STRING}|[^=\]"'])+""")  # with any dots and spaces
_SCALAR = re.compile(rf"{_STRING}|[^,\]}}#\r\n]*[^,\]}}#\s]", re.DOTALL)
_BETWEEN_VALUES = re.compile(r"(?:[\s,]|#[^\n]*)*")
_OPENING = re.compile(r"\[\[?")
_CLOSING = re.compile(r"\]\]?")
_EQUALS = re.compile(r"=[ \t]*")


@dataclass(frozen=True)
class Pair:
    """A key with its value."""

    span: Span
    owner: Address  # the header or inline table that it is written in, or () at the top of the file


class Layout:
    def __init__(self, text: str) -> None:
        self.values: dict[Address, Span] = {}
        self.pairs: dict[Address, Pair] = {}
        self.headers: dict[Address, Span] = {}
        self._text = text
        self._position = 0
        self._last_index: dict[Address, int] = {}  # of each array of tables

        table: Address = ()
        while character := self._next_character():
            if character == "[":
                table = self._read_header()
            else:
                self._read_pair(table)

    def pairs_in(self, owner: Address) -> list[Span]:
        return [pair.span for pair in self.pairs.values() if pair.owner == owner]

    def items_of(self, array: Address) -> list[Span]:
        return [span for address, span in self.values.items() if address[:-1] == array]

    def _take(self, pattern: re.Pattern[str]) -> str:
        match = pattern.match(self._text, self._position)
        assert match
        self._position = match.end()
        return match[0]

    def _next_character(self) -> str:
        self._take(_BETWEEN_VALUES)
        return self._text[self._position : self._position + 1]

    def _read_header(self) -> Address:
        start = self._position
        is_array = self._take(_OPENING) == "[["
        *parents, name = self._read_keys()
        self._take(_CLOSING)
        address: Address = ()
        for key in parents:
            address = (*address, key)
            if address in self._last_index:
                address = (*address, self._last_index[address])
        address = (*address, name)
        if is_array:
            self._last_index[address] = self._last_index.get(address, -1) + 1
            address = (*address, self._last_index[address])
        self.headers[address] = Span(start, self._position)
        return address

    def _read_keys(self) -> list[str]:
        nested = parse_toml(self._take(_KEY) + "= 0", "a key")
        keys = []
        while nested:
            ((key, nested),) = nested.items()
            keys.append(key)
        return keys

    def _read_pair(self, owner: Address) -> None:
        start = self._position
        address = (*owner, *self._read_keys())
        self._take(_EQUALS)
        self._read_value(address)
        self.pairs[address] = Pair(Span(start, self._position), owner)

    def _read_value(self, address: Address) -> None:
        start = self._position
        if self._text[start] == "[":
            self._position += 1
            index = 0
            while self._next_character() != "]":
                self._read_value((*address, index))
                index += 1
            self._position += 1
        elif self._text[start] == "{":
            self._position += 1
            while self._next_character() != "}":
                self._read_pair(address)
            self._position += 1
        else:
            self._take(_SCALAR)
        self.values[address] = Span(start, self._position)
