"""setup.py, as far as its requirements are literal lists. The file is never run."""

from __future__ import annotations

import ast
import re
from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar

from packaging.markers import InvalidMarker, Marker

from bisect_deps.model.packages import normalise
from bisect_deps.model.pins import Pin
from bisect_deps.pins.bracketed import BracketedList
from bisect_deps.pins.coverage import new_requirement
from bisect_deps.pins.editor import Entry
from bisect_deps.pins.python_literals import PythonSource
from bisect_deps.pins.requirement_text import parse_requirement, respecified
from bisect_deps.pins.setuptools_editor import Listing, SetuptoolsEditor

_QUOTE = re.compile("['\"]")


class SetupPyEditor(SetuptoolsEditor):
    rank = 5  # before the editors that go by a shebang, or by text that a string may hold
    usual_places: ClassVar[Mapping[str, int]] = {"setup.py": 24}

    @classmethod
    def recognises(cls, path: Path, text: str) -> bool:
        return path.name == "setup.py" or (path.suffix == ".py" and "install_requires" in text)

    def listings(self) -> list[Listing]:
        source = PythonSource(self)
        call = _setup_call(source)
        if not call:
            return []
        arguments = {}
        unknown = None
        for keyword in call.keywords:
            if keyword.arg:
                arguments[keyword.arg] = keyword.value
            elif (items := source.items_of(source.value_of(keyword.value))) is not None:
                arguments.update(items)
            else:
                unknown = keyword.value  # **settings, which may hold the requirements

        listings = []
        if runtime := arguments.get("install_requires", unknown):
            listings.append(_listing(source, runtime, None))
        if node := arguments.get("extras_require"):
            extras = source.items_of(source.value_of(node))
            if extras is None:
                return [*listings, Listing(source.span(node).start, is_extra=True, is_computed=True)]
            listings += [_listing(source, value, key) for key, value in extras.items()]
        return listings

    def respell(self, entry: Entry, pin: Pin) -> str:
        return _quoted(respecified(entry.text, pin), self._quote_at(entry.start))

    def insert_entry(self, listing: Listing, after: Entry | None, pin: Pin, marker: str) -> None:
        bracketed = self._list_at(listing.start)
        index = 0
        quote = self._quote_at(listing.start)
        if after:
            index = [item.start for item in bracketed.items].index(after.start) + 1
            quote = self._quote_at(after.start)
        if after and not any(";" in entry.text for entry in listing.entries):  # the marker is that of the extra's key
            marker = ""
        bracketed.insert(index, _quoted(new_requirement(pin, marker, within=quote), quote))

    def remove(self, entry: Entry) -> None:
        listing = next(listing for listing in self.listings() if entry in listing.entries)
        bracketed = self._list_at(listing.start)
        bracketed.remove([item.start for item in bracketed.items].index(entry.start))

    def comment_position(self, entry: Entry) -> int:
        return PythonSource(self).comment_position(entry.start)

    def _list_at(self, start: int) -> BracketedList:
        source = PythonSource(self)
        lists = [node for node in ast.walk(source.tree) if isinstance(node, ast.List | ast.Tuple)]
        found = next(node for node in lists if source.span(node).start == start)
        return BracketedList(self, start, [source.span(item) for item in found.elts])

    def _quote_at(self, position: int) -> str:
        """Return the first quote from here on, or else the file's first."""
        quote = _QUOTE.search(self.text, position) or _QUOTE.search(self.text)
        if quote:
            return quote[0]
        return '"'


EDITOR = SetupPyEditor


def _setup_call(source: PythonSource) -> ast.Call | None:
    """Return the call of `setup`. Of several, one that names requirements comes first."""
    calls = [node for node in ast.walk(source.tree) if isinstance(node, ast.Call)]
    calls = [call for call in calls if ast.unparse(call.func).rpartition(".")[2] == "setup"]
    for call in calls:
        if any(keyword.arg == "install_requires" for keyword in call.keywords):
            return call
    return next(iter(calls), None)


def _listing(source: PythonSource, node: ast.expr, key: str | None) -> Listing:
    """Read a list. An extra's key may end in a marker for all its items, as in `"fast:os_name=='nt'"`."""
    node = source.value_of(node)
    start = source.span(node).start
    strings = source.strings_in(node)
    if strings is None:
        return Listing(start, is_extra=key is not None, is_computed=True)
    extra, _, marker = (key or "").partition(":")
    entries = []
    for string in strings:
        text = str(string.value)
        if requirement := parse_requirement(text.strip()):
            requirement.marker = _both(requirement.marker, marker)
            span = source.span(string)
            entries.append(Entry(requirement, span.start, span.end, group=normalise(extra) or None, text=text.strip()))
    return Listing(start, is_extra=key is not None, entries=entries)


def _both(own: Marker | None, other: str) -> Marker | None:
    try:
        if own:
            return Marker(f"({own}) and ({other})")
        return Marker(other)
    except InvalidMarker:  # most often because there is no other
        return own


def _quoted(text: str, quote: str) -> str:
    if quote in text or "\\" in text or not text.isprintable():
        return repr(text)
    return quote + text + quote
