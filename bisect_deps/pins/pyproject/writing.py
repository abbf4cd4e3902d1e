"""Spells, adds and removes one dependency in a section of a pyproject.toml."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from bisect_deps.model.packages import normalise
from bisect_deps.model.pins import Pin
from bisect_deps.pins import coverage
from bisect_deps.pins.edited_file import EditedFile
from bisect_deps.pins.editor import CannotEdit, Made
from bisect_deps.pins.pyproject import poetry
from bisect_deps.pins.pyproject.placing import Gap, are_optional
from bisect_deps.pins.pyproject.sections import (
    PDM_OVERRIDES,
    POETRY_RUNTIME,
    Declared,
    SectionReader,
    poetry_extras_with,
)
from bisect_deps.pins.requirement_text import respecified
from bisect_deps.pins.toml_edits import TomlEdits, quoted, value_at

_BARE_VERSION = re.compile(r"""['"]\d[\w.+!]*['"]""")


@dataclass(frozen=True)
class Writer:
    file: EditedFile
    toml: TomlEdits

    def respell(self, declared: Declared, pin: Pin) -> str:
        like = self.toml.spelling(declared.value_address)
        if not declared.section.is_table:
            return quoted(respecified(declared.entry.text, pin), like=like)
        constraint = pin.specifier or "*"
        if _BARE_VERSION.fullmatch(like) and "," not in constraint:
            constraint = constraint.removeprefix("==")
        if declared.section == PDM_OVERRIDES:
            return quoted(pin.url or pin.specifier, like=like)
        if pin.url or declared.entry.requirement.url:
            self._check_is_only_a_source(declared)
        if pin.url:
            return f"{{ url = {quoted(pin.url, like=like)} }}"
        return quoted(constraint, like=like)

    def add(self, gap: Gap, pin: Pin, near: Collection[str]) -> Made | None:
        siblings = [each for each in SectionReader(self.file).read(gap.section) if each.section == gap.section]
        after = coverage.entry_to_follow([each.entry for each in siblings], pin.name, near)
        previous = next((each for each in siblings if each.entry is after), None)
        like = self._quote_of(siblings)
        if gap.section.is_table:
            return self._add_key(gap, pin, previous, like)
        index = 0
        if previous:
            index = int(previous.address[-1]) + 1
        text = coverage.new_requirement(pin, coverage.shared_marker(gap.ways), within=like)
        return self.toml.add_item(gap.section.keys, index, quoted(text, like=like))

    def remove(self, declared: Declared) -> None:
        address = declared.address
        is_in_a_list = declared.section.is_table and isinstance(address[-1], int)
        if is_in_a_list and len(value_at(self.toml.parse(), address[:-1])) == 1:
            address = address[:-1]
        self.toml.remove(address)
        if address[:-1] == POETRY_RUNTIME.keys and declared.entry.group:
            for extra in poetry_extras_with(self.toml.parse(), declared.entry.name):
                names = [normalise(name) for name in value_at(self.toml.parse(), extra)]
                self.toml.remove((*extra, names.index(declared.entry.name)))

    def _add_key(self, gap: Gap, pin: Pin, previous: Declared | None, like: str) -> Made | None:
        table = gap.section.keys
        names = list(value_at(self.toml.parse(), table) or {})
        if pin.name in map(normalise, names):
            raise CannotEdit(f"{self.file.path}: {'.'.join(table)} has {pin.name} already, in a form that takes no pin")
        after = None
        if previous:
            after = str(previous.address[len(table)])
        elif "python" in names:
            after = "python"
        is_optional = gap.section == POETRY_RUNTIME and are_optional(gap.ways)
        made = self.toml.add_key(table, pin.name, _table_value(gap, pin, like, is_optional=is_optional), after=after)
        if is_optional:
            extras = {extra for way in gap.ways for extra in poetry_extras_with(self.toml.parse(), way.name)}
            for extra in extras:
                self.toml.add_item(extra, len(value_at(self.toml.parse(), extra)), quoted(pin.name, like=like))
        return made

    def _quote_of(self, siblings: Sequence[Declared]) -> str:
        """Return the quote that most of a section's entries have, or that the file's have if it has none."""
        entries = [each.entry for each in siblings or SectionReader(self.file).read()]
        quotes = [self.file.text[entry.start] for entry in entries]
        if quotes.count("'") > quotes.count('"'):
            return "'"
        return '"'

    def _check_is_only_a_source(self, declared: Declared) -> None:
        """Refuse to go between a version and a URL where that would lose the dependency's other keys."""
        details = value_at(self.toml.parse(), declared.address)
        if isinstance(details, str):
            return
        is_whole = declared.value_address == declared.address
        if not is_whole or not set(details) <= {*poetry.SOURCE_KEYS, *poetry.REVISION_KEYS}:
            place = self.file.place(declared.entry.start)
            raise CannotEdit(f"{place}: {declared.entry.name} has settings of its own, so change its source by hand")


def _table_value(gap: Gap, pin: Pin, like: str, *, is_optional: bool) -> str:
    if gap.section == PDM_OVERRIDES:
        return quoted(pin.url or pin.specifier, like=like)
    version = quoted(pin.specifier or "*", like=like)
    settings = []
    if marker := coverage.shared_marker(gap.ways):
        settings.append("markers = " + quoted(marker, like="'"))
    if is_optional:
        settings.append("optional = true")
    if pin.url:
        source = f"url = {quoted(pin.url, like=like)}"
    elif settings:
        source = f"version = {version}"
    else:
        return version
    return "{ " + ", ".join([source, *settings]) + " }"
