"""The arrays and tables of a pyproject.toml that hold dependencies, and the entries in them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from bisect_deps.model.packages import normalise
from bisect_deps.pins.edited_file import EditedFile
from bisect_deps.pins.editor import CannotEdit, Entry
from bisect_deps.pins.pyproject import poetry
from bisect_deps.pins.requirement_text import parse_requirement
from bisect_deps.pins.toml_edits import TomlEdits, value_at
from bisect_deps.pins.toml_layout import Address, Keys

DEPENDENCIES = ("project", "dependencies")
UV = ("tool", "uv")
POETRY = ("tool", "poetry")
POETRY_EXTRAS = (*POETRY, "extras")


class Role(Enum):
    RUNTIME = auto()
    EXTRA = auto()
    GROUP = auto()
    CONSTRAINT = auto()  # or an override
    BUILD = auto()
    DETAILS = auto()  # Poetry's table beside `project.dependencies`, which only says more about those


@dataclass(frozen=True)
class Section:
    keys: Keys
    role: Role
    group: str | None = None
    is_table: bool = False  # its keys are packages, as in `lib = "^1"`; otherwise its items are requirements


STANDARD_RUNTIME = Section(DEPENDENCIES, Role.RUNTIME)
POETRY_RUNTIME = Section((*POETRY, "dependencies"), Role.RUNTIME, is_table=True)
UV_CONSTRAINTS = Section((*UV, "constraint-dependencies"), Role.CONSTRAINT)
UV_OVERRIDES = Section((*UV, "override-dependencies"), Role.CONSTRAINT)
UV_BUILD_CONSTRAINTS = Section((*UV, "build-constraint-dependencies"), Role.BUILD)
OWN_BUILD_TOOLS = Section(("build-system", "requires"), Role.BUILD)
PDM_OVERRIDES = Section(("tool", "pdm", "resolution", "overrides"), Role.CONSTRAINT, is_table=True)


@dataclass(frozen=True)
class Declared:
    """An entry, with its place in the document."""

    entry: Entry
    section: Section
    address: Address  # of the whole dependency
    value_address: Address  # of the entry's span, which in a table of Poetry's may be only the version


def sections_of(document: Any) -> Iterator[Section]:
    """Yield the sections that the document may have, with the runtime dependencies first."""
    yield STANDARD_RUNTIME
    if value_at(document, DEPENDENCIES) is None:
        yield POETRY_RUNTIME
    else:
        yield Section(POETRY_RUNTIME.keys, Role.DETAILS, is_table=True)
    for keys in children(document, "project", "optional-dependencies"):
        yield Section(keys, Role.EXTRA, normalise(keys[-1]))
    for keys in children(document, "dependency-groups") + children(document, "tool", "pdm", "dev-dependencies"):
        yield Section(keys, Role.GROUP, normalise(keys[-1]))
    for keys in children(document, *POETRY, "group"):
        yield Section((*keys, "dependencies"), Role.GROUP, normalise(keys[-1]), is_table=True)
    yield Section((*UV, "dev-dependencies"), Role.GROUP, "dev")
    yield Section((*POETRY, "dev-dependencies"), Role.GROUP, "dev", is_table=True)
    yield from (UV_CONSTRAINTS, UV_OVERRIDES, UV_BUILD_CONSTRAINTS, PDM_OVERRIDES)


def children(document: Any, *keys: str) -> list[Keys]:
    table = value_at(document, keys)
    if not isinstance(table, dict):
        return []
    return [(*keys, name) for name in table]


def poetry_extras_with(document: Any, name: str) -> list[Keys]:
    """Return the arrays of `tool.poetry.extras` that name this package."""
    extras = children(document, *POETRY_EXTRAS)
    return [keys for keys in extras if normalise(name) in map(normalise, value_at(document, keys))]


class SectionReader:
    def __init__(self, file: EditedFile) -> None:
        self._file = file
        self._document = TomlEdits(file).parse()
        self._layout = TomlEdits(file).layout

    def read(self, *more: Section) -> Iterator[Declared]:
        """Yield the entries of the usual sections, and of these."""
        for section in dict.fromkeys([*sections_of(self._document), *more]):
            value = value_at(self._document, section.keys)
            if value is None:
                continue
            if section.is_table and isinstance(value, dict):
                yield from self._read_table(section, value)
            elif not section.is_table and isinstance(value, list):
                yield from self._read_array(section, value)
            else:
                raise self._unreadable(section.keys)

    def _read_array(self, section: Section, items: list[Any]) -> Iterator[Declared]:
        for index, item in enumerate(items):
            if isinstance(item, str):  # and not, say, { include-group = "test" }
                address: Address = (*section.keys, index)
                yield from self._declared(item.strip(), section, address, address, section.group)

    def _read_table(self, section: Section, table: dict[str, Any]) -> Iterator[Declared]:
        for name, value in table.items():
            address = (*section.keys, name)
            if name == "python":
                continue
            if isinstance(value, list):  # a constraint for each of several conditions
                for index in range(len(value)):
                    yield from self._read_dependency(section, name, (*address, index))
            else:
                yield from self._read_dependency(section, name, address)

    def _read_dependency(self, section: Section, name: str, address: Address) -> Iterator[Declared]:
        details = value_at(self._document, address)
        value_address = address
        if isinstance(details, str) and "://" in details:  # as PDM's overrides have it
            details = {"url": details}
        elif isinstance(details, str):
            details = {"version": details}
        elif not isinstance(details, dict):
            raise self._unreadable(address)
        elif sources := [key for key in poetry.SOURCE_KEYS if key in details]:
            if address not in self._layout.values:  # it has a header of its own, or dotted keys
                value_address = (*address, sources[0])
        elif "version" in details:
            value_address = (*address, "version")
        else:  # such as { source = "ours" }
            return

        group = section.group
        if details.get("optional") and (extras := poetry_extras_with(self._document, name)):
            group = normalise(extras[0][-1])
        try:
            text = poetry.requirement_text(name, details)
        except (TypeError, ValueError):
            raise self._unreadable(address) from None
        yield from self._declared(text, section, address, value_address, group)

    def _declared(
        self, text: str, section: Section, address: Address, value_address: Address, group: str | None
    ) -> Iterator[Declared]:
        if requirement := parse_requirement(text):
            span = self._layout.values[value_address]
            entry = Entry(
                requirement,
                span.start,
                span.end,
                is_constraint=section.role is Role.CONSTRAINT,
                for_builds=section.role is Role.BUILD,
                group=group,
                text=text,
            )
            yield Declared(entry, section, address, value_address)

    def _unreadable(self, address: Address) -> CannotEdit:
        spans = {**self._layout.headers, **self._layout.values}
        start = min(span.start for other, span in spans.items() if other[: len(address)] == address)
        return CannotEdit(f"{self._file.place(start)}: cannot read {'.'.join(map(str, address))} as dependencies")
