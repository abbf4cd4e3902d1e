"""pyproject.toml: where its dependencies are, and where each project tool honours a pin."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from packaging.requirements import Requirement

from bisect_deps.model.errors import input_error
from bisect_deps.model.packages import TextEnum, normalise
from bisect_deps.model.pins import Pin
from bisect_deps.model.specifiers import from_poetry
from bisect_deps.pins.editor import Editor, Entry, Made
from bisect_deps.pins.requirement_text import parse_requirement, respecified
from bisect_deps.pins.toml_edits import Address, Keys, TomlEdits, quoted, unquoted, value_at

DEPENDENCIES = ("project", "dependencies")
UV = ("tool", "uv")
UV_CONSTRAINTS = (*UV, "constraint-dependencies")
UV_BUILD_CONSTRAINTS = (*UV, "build-constraint-dependencies")
POETRY_DEPENDENCIES = ("tool", "poetry", "dependencies")
PDM_OVERRIDES = ("tool", "pdm", "resolution", "overrides")

_KNOWN_HEADER = re.compile(r"^\s*\[(project|tool|tool\.[\w.-]+|build-system|dependency-groups)\]", re.MULTILINE)
_LOCK_NAMES = ("uv.lock", "poetry.lock", "pdm.lock", "pylock.toml")


class Tool(TextEnum):
    UV = "uv"
    POETRY = "poetry"
    PDM = "pdm"


class PyprojectEditor(Editor):
    rank = 10
    usual_places: ClassVar[Mapping[str, int]] = {"pyproject.toml": 20}

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._toml = TomlEdits(self)

    @classmethod
    def recognises(cls, path: Path, text: str) -> bool:
        return path.suffix == ".toml" or bool(_KNOWN_HEADER.search(text))

    @classmethod
    def possible_locks(cls, path: Path) -> list[Path]:
        compiled = super().possible_locks(path)
        if path.suffix != ".toml":  # a template or a copy, which no tool locks
            return compiled
        return [path.with_name(name) for name in _LOCK_NAMES] + compiled

    @property
    def tool(self) -> Tool | None:
        """The tool that manages the project. A lock is better evidence of that than a table of settings."""
        configured = self._toml.parse().get("tool", {})
        for tool in Tool.UV, Tool.POETRY, Tool.PDM:
            if self.path.with_name(f"{tool}.lock").exists():
                return tool
        for tool in Tool.POETRY, Tool.UV, Tool.PDM:
            if tool.value in configured:
                return tool
        return None

    @property
    def holds_build_constraints(self) -> bool:
        return self.tool is Tool.UV

    def entries(self) -> list[Entry]:
        declared = list(_declared_in(self._toml.parse()))
        spans = self._toml.spans([each.address for each in declared])
        return [each.entry_at(start, end) for each, (start, end) in zip(declared, spans, strict=True)]

    def respell(self, entry: Entry, pin: Pin) -> str:
        spelling = self.spelling(entry)
        if self._toml.follows_key(entry.start):  # the key is the package's name
            return quoted(pin.url or pin.specifier or "*", like=spelling)
        return quoted(respecified(unquoted(spelling), pin), like=spelling)

    def add(self, pin: Pin, *, near: Sequence[str], for_builds: bool) -> Made | None:
        document, tool = self._toml.parse(), self.tool
        if tool is Tool.UV and for_builds:
            return self._toml.add_item(UV_BUILD_CONSTRAINTS, quoted(str(pin)))
        # A constraint installs nothing, so it serves only for a package that another one brings in.
        if tool is Tool.UV and near:
            return self._toml.add_item(UV_CONSTRAINTS, quoted(str(pin)))
        if tool is Tool.PDM and near:
            return self._toml.add_key(PDM_OVERRIDES, pin.name, quoted(pin.url or pin.specifier))
        if tool is Tool.POETRY and value_at(document, DEPENDENCIES) is None:
            return self._toml.add_key(POETRY_DEPENDENCIES, pin.name, _poetry_value(pin))
        if "project" not in document or "dependencies" in document["project"].get("dynamic", []):
            raise input_error(str(self.path), None, "it declares no dependencies; name another file with --pin-in")
        return self._toml.add_item(DEPENDENCIES, quoted(str(pin)))

    def remove(self, entry: Entry) -> None:
        self._toml.remove_value(entry.start, entry.end)

    def tidy(self, made: str | None) -> None:
        if made:
            for array in UV_CONSTRAINTS, UV_BUILD_CONSTRAINTS, DEPENDENCIES:
                self._toml.remove_array_if_empty(array)
        if made == Made.TABLE:
            for table in UV, PDM_OVERRIDES, POETRY_DEPENDENCIES:
                self._toml.remove_table_if_empty(table)


EDITOR = PyprojectEditor


def _poetry_value(pin: Pin) -> str:
    if pin.url:
        return f"{{ url = {quoted(pin.url)} }}"
    return quoted(pin.specifier)


@dataclass(frozen=True)
class _Section:
    """An array or table of dependencies, and what it means to be in it."""

    keys: Keys
    is_constraint: bool = False
    for_builds: bool = False
    group: str | None = None


@dataclass(frozen=True)
class _Declared:
    """A requirement, and the string in the document that an edit would replace."""

    requirement: Requirement
    address: Address
    section: _Section

    def entry_at(self, start: int, end: int) -> Entry:
        return Entry(
            self.requirement,
            start,
            end,
            is_constraint=self.section.is_constraint,
            for_builds=self.section.for_builds,
            group=self.section.group,
        )


def _declared_in(document: Any) -> Iterator[_Declared]:
    for array in _arrays(document):
        yield from _read_array(document, array)
    for table in _tables(document):
        yield from _read_table(document, table)


def _arrays(document: Any) -> Iterator[_Section]:
    """Yield the sections whose items are requirements, such as `"lib>=1"`."""
    yield _Section(DEPENDENCIES)
    extras = _children(document, "project", "optional-dependencies")
    groups = _children(document, "dependency-groups")
    for keys in extras + groups:
        yield _Section(keys, group=normalise(keys[-1]))
    for keys in _children(document, "tool", "pdm", "dev-dependencies"):
        yield _Section(keys)
    yield _Section((*UV, "dev-dependencies"))
    yield _Section(UV_CONSTRAINTS, is_constraint=True)
    yield _Section(UV_BUILD_CONSTRAINTS, for_builds=True)
    yield _Section((*UV, "override-dependencies"), is_constraint=True)


def _tables(document: Any) -> Iterator[_Section]:
    """Yield the sections whose keys are packages, such as `lib = "^1"`."""
    yield _Section(POETRY_DEPENDENCIES)
    for keys in _children(document, "tool", "poetry", "group"):
        yield _Section((*keys, "dependencies"))
    yield _Section(("tool", "poetry", "dev-dependencies"))
    yield _Section(PDM_OVERRIDES, is_constraint=True)


def _children(document: Any, *keys: str) -> list[Keys]:
    table = value_at(document, keys) or {}
    return [(*keys, name) for name in table]


def _read_array(document: Any, section: _Section) -> Iterator[_Declared]:
    items = value_at(document, section.keys) or []
    for index, item in enumerate(items):
        if not isinstance(item, str):  # such as { include-group = "test" }
            continue
        if requirement := parse_requirement(str(item)):
            yield _Declared(requirement, (*section.keys, index), section)


def _read_table(document: Any, section: _Section) -> Iterator[_Declared]:
    table = value_at(document, section.keys) or {}
    for name, value in table.items():
        address = (*section.keys, name)
        if isinstance(value, dict):  # such as { version = "^1", extras = ["fast"] }
            address = (*address, "version")
        constraint = value_at(document, address)
        if name == "python" or not isinstance(constraint, str):
            continue
        if requirement := parse_requirement(name + _as_specifier(constraint)):
            yield _Declared(requirement, address, section)


def _as_specifier(poetry_constraint: str) -> str:
    """Translate a constraint. No specifier can say "either of these", so alternatives read as any version."""
    alternatives = from_poetry(poetry_constraint)
    if len(alternatives) == 1:
        return alternatives[0]
    return ""
