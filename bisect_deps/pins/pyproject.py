"""pyproject.toml. A transitive pin goes where the project's own tool will honour it."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from bisect_deps.model.errors import input_error
from bisect_deps.model.packages import normalise
from bisect_deps.model.specifiers import from_poetry
from bisect_deps.pins.editor import Editor, Entry, parse, respecified, split

Keys = tuple[str | int, ...]
DEPENDENCIES = ("project", "dependencies")
CONSTRAINTS = ("tool", "uv", "constraint-dependencies")
BUILD_CONSTRAINTS = ("tool", "uv", "build-constraint-dependencies")
UV_OVERRIDES = ("tool", "uv", "override-dependencies")
POETRY = ("tool", "poetry", "dependencies")
PDM_OVERRIDES = ("tool", "pdm", "resolution", "overrides")
_SENTINEL = "@bisect-deps@"


def _at(document: Any, keys: Keys) -> Any:
    for key in keys:
        document = document[key] if isinstance(key, int) else document.get(key) if isinstance(document, dict) else None
    return document


def _quoted(text: str, like: str = '"') -> str:
    return f"'{text}'" if like.startswith("'") and "'" not in text else json.dumps(text)


class PyprojectEditor(Editor):
    def _document(self) -> Any:
        try:
            return tomlkit.parse(self.text)
        except TOMLKitError as error:
            raise input_error(str(self.path), getattr(error, "line", 1), f"not valid TOML: {error}") from None

    @property
    def tool(self) -> str | None:
        tables = self._document().get("tool", {})
        by_lock = [name for name in ("uv", "poetry", "pdm") if (self.path.parent / f"{name}.lock").exists()]
        return next(iter(by_lock or [name for name in ("poetry", "uv", "pdm") if name in tables]), None)

    def _spans(self, places: list[Keys]) -> list[tuple[int, int]]:
        """tomlkit keeps no positions, but it does keep the text: swap each value for a mark and see where it lands."""
        document, lengths = self._document(), []
        for number, keys in enumerate(places):
            lengths.append(len(_at(document, keys).as_string()))
            _at(document, keys[:-1])[keys[-1]] = f"{_SENTINEL}{number}"
        spans, shift = {}, 0
        for mark in re.finditer(f'"{_SENTINEL}(\\d+)"', tomlkit.dumps(document)):
            length = lengths[int(mark[1])]
            spans[int(mark[1])] = mark.start() + shift, mark.start() + shift + length
            shift += length - len(mark[0])
        return [spans[number] for number in range(len(places))]

    def _requirements(self) -> Iterator[tuple[Keys, str]]:
        document = self._document()

        def children(*keys: str) -> list[Keys]:
            return [(*keys, name) for name in _at(document, keys) or {}]

        groups = [*children("project", "optional-dependencies"), *children("dependency-groups")]
        groups += [*children("tool", "pdm", "dev-dependencies"), ("tool", "uv", "dev-dependencies")]
        for keys in [DEPENDENCIES, *groups, CONSTRAINTS, BUILD_CONSTRAINTS, UV_OVERRIDES]:
            items = _at(document, keys) or []
            yield from (((*keys, place), str(item)) for place, item in enumerate(items) if isinstance(item, str))
        tables = [(*keys, "dependencies") for keys in children("tool", "poetry", "group")]
        for keys in [POETRY, *tables, ("tool", "poetry", "dev-dependencies"), PDM_OVERRIDES]:
            for name, value in (_at(document, keys) or {}).items():
                version = value.get("version") if isinstance(value, dict) else value
                if isinstance(version, str) and name != "python":
                    choices = from_poetry(version)
                    place = (*keys, name, "version") if isinstance(value, dict) else (*keys, name)
                    yield place, name + (choices[0] if len(choices) == 1 else "")

    def entries(self) -> list[Entry]:
        found = [(keys, requirement) for keys, text in self._requirements() if (requirement := parse(text))]
        return [
            Entry(
                normalise(requirement.name),
                requirement,
                *span,
                is_constraint=keys[:3] in (CONSTRAINTS, UV_OVERRIDES, PDM_OVERRIDES[:3]),
                group=normalise(str(keys[-2])) if {"optional-dependencies", "dependency-groups"} & set(keys) else None,
                for_builds=keys[:3] == BUILD_CONSTRAINTS,
            )
            for (keys, requirement), span in zip(found, self._spans([keys for keys, _ in found]), strict=True)
        ]

    def _is_table_value(self, entry: Entry) -> bool:
        return self.text[: entry.start].rstrip(" \t").endswith("=")

    def respell(self, entry: Entry, specifier: str) -> str:
        spelled = self.spelling(entry)
        if not self._is_table_value(entry):
            return _quoted(respecified(str(tomlkit.value(spelled)), specifier), spelled)
        return _quoted(specifier.removeprefix("@ ") or "*", spelled)

    def add(self, requirement: str, *, near: list[str], for_builds: bool) -> str | None:
        document, tool = self._document(), self.tool
        # A constraint installs nothing, so a package that nothing asks for any more has to be a dependency.
        if tool == "uv" and (near or for_builds):
            return self._add_item(BUILD_CONSTRAINTS if for_builds else CONSTRAINTS, requirement)
        name, specifier = split(requirement)
        if tool == "pdm" and near:
            return self._add_key(PDM_OVERRIDES, name, _quoted(specifier.removeprefix("@ ")))
        if tool == "poetry" and _at(document, DEPENDENCIES) is None:
            url = specifier.removeprefix("@ ")
            return self._add_key(
                POETRY, name, _quoted(specifier) if url == specifier else f"{{ url = {_quoted(url)} }}"
            )
        if "project" not in document or "dependencies" in document["project"].get("dynamic", []):
            raise input_error(str(self.path), None, "it declares no dependencies; name another file with --pin-in")
        return self._add_item(DEPENDENCIES, requirement)

    def _add_item(self, keys: tuple[str, ...], requirement: str) -> str | None:
        """As the first item, which needs no comma added to another line."""
        made = (
            None
            if _at(self._document(), keys) is not None
            else self._add_key(keys[:-1], keys[-1], f"[{self.newline}]") or "key"
        )
        ((start, end),) = self._spans([keys])
        first_line = self.text[start + 1 : self.line_end(start)].strip()
        if first_line and not first_line.startswith("#"):
            self.splice(
                start + 1, start + 1, _quoted(requirement) + (", " if self.text[start + 1 : end - 1].strip() else "")
            )
        else:
            below = self.line_end(start)
            indent = "    " if self.text[below:].lstrip().startswith("]") else self.indent_at(below)
            self.insert_lines(below, [f"{indent}{_quoted(requirement)},"])
        return made

    def _add_key(self, table: tuple[str, ...], key: str, value: str) -> str | None:
        line, before = f"{tomlkit.key(key).as_string()} = {value}", self.text
        if header := self._header(table):
            body = re.split(r"(?m)^[ \t]*\[\[?[\w.\"' -]+\]\]?[ \t]*(?:#.*)?\r?$", self.text[header.end() :])[0]
            used = _without_trailer(body)
            self.insert_lines(self.line_end(header.end() + len(used) - 1), [line])
        else:
            self.insert_lines(len(self.text), ["", f"[{'.'.join(table)}]", line])
        try:
            tomlkit.parse(self.text)
        except TOMLKitError:  # the table is spelled inline, or with dotted keys
            self.text = before
            document = parent = self._document()
            for name in table:
                parent = parent.setdefault(name, {})
            parent[key] = tomlkit.value(value)
            self.text = tomlkit.dumps(document)
            return None
        return None if header else "table"

    def _header(self, table: tuple[str, ...]) -> re.Match[str] | None:
        return re.search(r"(?m)^[ \t]*\[\s*" + r"\s*\.\s*".join(table) + r"\s*\]", self.text)

    def remove(self, entry: Entry) -> None:
        comma = re.compile(r"[ \t]*,? ?").match(self.text, entry.end)
        assert comma
        around = (
            self.text[self.line_start(entry.start) : entry.start] + self.text[comma.end() : self.line_end(entry.end)]
        )
        if self._is_table_value(entry) or not around.strip():
            self.delete_lines(entry.start, entry.end)
        else:
            self.splice(entry.start, comma.end(), "")

    def tidy(self, made: str | None) -> None:
        for keys in (CONSTRAINTS, BUILD_CONSTRAINTS, DEPENDENCIES) if made else ():
            if _at(self._document(), keys) == []:
                self.delete_lines(*self._spans([keys])[0])
        for table in (CONSTRAINTS[:2], PDM_OVERRIDES, POETRY) if made == "table" else ():
            if (header := self._header(table)) and re.match(r"\s*(\[|\Z)", self.text[header.end() :]):
                blank_above = re.search(r"\n\r?\n\Z", self.text[: header.start()])
                self.delete_lines(header.start() - bool(blank_above), header.end())


def _without_trailer(body: str) -> str:
    """A table's text, less the blank lines and comments that lead into the next table."""
    lines = body.splitlines(keepends=True)
    while len(lines) > 1 and (not lines[-1].strip() or lines[-1].lstrip().startswith("#")):
        lines.pop()
    return "".join(lines)
