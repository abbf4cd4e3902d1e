"""Works out how near each definition is to the failure, from 1 down.

The functions that were seen to run are near. So is what they read, and what a frame's function calls. Before Python
3.12 no list of functions is kept, and calls are followed by name from the canary and the packages that it loaded.
A step costs more where several definitions share the name.
"""

from __future__ import annotations

import ast
import heapq
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from bisect_deps.evidence.changed_code import functions_run
from bisect_deps.evidence.explaining.callers import names_taken_from
from bisect_deps.evidence.explaining.definitions import Definition, Kind, last_name
from bisect_deps.evidence.explaining.failure import Failure, identifiers_in
from bisect_deps.evidence.explaining.releases import Releases, is_noise
from bisect_deps.model.functions import Occasion

_NEARNESS = {Occasion.CALLED: 1.0, Occasion.REACHED: 0.9, Occasion.LATER: 0.7, Occasion.IMPORT: 0.3}
_STEP_IN_A_MODULE = 0.92
_STEP_TO_ANOTHER = 0.8
_IF_THE_CANARY_IMPORTS_ONLY_OTHERS = 0.6
_FARTHEST = 0.2
_MOST_DEFINITIONS = 1200
_MOST_NAMESAKES = 6
_MOST_NAMESAKES_OF_THE_CANARYS = 20
_MOST_BYTES_INDEXED = 24 << 20
_DEFINED_NAME = re.compile(rb"(?:def|class) (\w+)")
_ASSIGNED_NAME = re.compile(rb"\n(\w+) ?[:=]")
_METHODS_OF_BUILT_INS = {name for kind in (str, list, dict, set) for name in dir(kind)} - {"encode", "decode"}
_SPECIAL_METHODS = {
    " / ": "__truediv__",
    " + ": "__add__",
    " - ": "__sub__",
    " * ": "__mul__",
    " == ": "__eq__",
    " < ": "__lt__",
    " in ": "__contains__",
    "]": "__getitem__",
    "str(": "__str__",
    "repr(": "__repr__",
    "with ": "__enter__",
}


class Near(NamedTuple):
    nearness: float
    path: str
    definition: Definition
    ran: bool


class Reach:
    def __init__(self, failure: Failure, releases: Releases) -> None:
        self._failure = failure
        self._releases = releases
        self._new = releases.new
        self._queue: list[tuple[float, str, str]] = []  # the nearest first: its nearness negated, a path and a name
        self._ran: set[tuple[str, str]] = set()
        self._knows_what_ran = False

    def __iter__(self) -> Iterator[Near]:
        self._start()
        seen: set[tuple[str, str]] = set()
        while self._queue and len(seen) < _MOST_DEFINITIONS:
            negated, path, name = heapq.heappop(self._queue)
            module = self._new.module(path)
            if not module or (path, name) in seen:
                continue
            seen.add((path, name))
            definition = module.definitions.get(name)
            if name.startswith("*."):  # any member or definition of that name
                for namesake in module.named(name.removeprefix("*.")):
                    self._add(-negated, path, namesake.name)
            elif definition and definition.kind is not Kind.IMPORT:
                ran = (path, name) in self._ran
                if ran or definition.kind is not Kind.FUNCTION or not self._knows_what_ran:
                    yield Near(-negated, path, definition, ran)
                    self._step_from(-negated, path, definition)

    def _start(self) -> None:
        failure = self._failure
        for occasion, nearness in _NEARNESS.items():
            for function in functions_run(failure.run, self._new.listing, occasion):
                self._ran.add(function)
                self._knows_what_ran |= occasion in (Occasion.CALLED, Occasion.REACHED)
                self._add(nearness, *function)
        for path, frame, depth in failure.frames_in(self._releases):
            module = self._new.module(path)
            for definition in module.at_line(frame.number) if module else ():
                self._ran.add((path, definition.name))
                self._add(0.9**depth, path, definition.name)
        for name in identifiers_in(failure.last_lines):
            if name not in failure.canary_names:
                self._add_name(1.0, name)
        for name in identifiers_in(failure.message):
            if not name.isalpha() or not name.islower() or failure.is_type_check:  # else it may be prose
                self._add_name(0.9, name)
        self._start_from_canary()
        if not self._knows_what_ran:
            for name, likelihood in names_taken_from(self._new.listing, failure).items():
                self._add_name(likelihood, name)

    def _start_from_canary(self) -> None:
        failure = self._failure
        tops = {module.partition(".")[0] for module in self._new.listing.top_modules}
        weight = _IF_THE_CANARY_IMPORTS_ONLY_OTHERS if tops.isdisjoint(identifiers_in(failure.canary_source)) else 1
        paths_of = {name: sorted(self._paths_by_name.get(name, ())) for name in sorted(failure.canary_names)}
        for name in sorted(paths_of, key=lambda name: len(paths_of[name])):  # the budget goes to rare names first
            paths = paths_of[name]
            if len(paths) > _MOST_NAMESAKES_OF_THE_CANARYS:
                break
            for path in paths:
                module = self._new.module(path)
                for definition in module.named(name) if module else ():
                    self._add(weight * self._fit(definition) / len(paths) ** 0.1, path, definition.name)

    def _fit(self, definition: Definition) -> float:
        """Return how likely it is that the canary means this definition by its name."""
        if definition.owner in self._failure.canary_names:
            return 1.0
        if not definition.owner:
            return 0.8 if definition.kind is Kind.VALUE else 1.0
        return 0.8 if f".{definition.short_name}" in self._failure.canary_code else 0.0

    def _step_from(self, nearness: float, path: str, definition: Definition) -> None:
        module = self._new.module(path)
        assert module
        if definition.owner:
            self._add(nearness * _STEP_IN_A_MODULE, path, definition.owner)
        if definition.kind is Kind.CLASS:  # its special methods and attributes are used without being named
            for member in module.members(definition.name):
                if member.kind is Kind.VALUE or member.short_name in self._special_methods:
                    self._add(nearness * _STEP_IN_A_MODULE, path, member.name)
                elif member.short_name.startswith("__"):
                    self._add(nearness / 2, path, member.name)
        used = {last_name(node) for node in definition.walk() if isinstance(node, ast.Name | ast.Attribute)}
        for name in used - definition.parameters.keys():
            if any(map(_is_from_stdlib, module.named(name))):
                continue
            local = [each for each in module.named(name) if each.kind is not Kind.IMPORT]
            local = [each for each in local if each.owner == definition.owner and each is not definition] or local
            for each in local:
                self._add(nearness * _STEP_IN_A_MODULE / len(local) ** 0.5, path, each.name)
            if local in ([], [definition]):  # it may wrap a namesake
                self._add_name(nearness * _STEP_TO_ANOTHER, name)

    def _add_name(self, nearness: float, name: str) -> None:
        paths = self._paths_by_name.get(name, set())
        if len(paths) <= _MOST_NAMESAKES and name not in _METHODS_OF_BUILT_INS:
            for path in paths:
                self._add(nearness / len(paths) ** 0.5, path, f"*.{name}")

    def _add(self, nearness: float, path: str, name: str) -> None:
        if nearness >= _FARTHEST:
            heapq.heappush(self._queue, (-nearness, path, name))

    @cached_property
    def _special_methods(self) -> set[str]:
        code = f"{self._failure.canary_code}\n{self._failure.last_lines}"
        return {"__init__", "__new__", "__call__"} | {name for sign, name in _SPECIAL_METHODS.items() if sign in code}

    @cached_property
    def _paths_by_name(self) -> dict[str, set[str]]:
        """The files that seem to define each name, by their text alone."""
        suffixes = (".py", ".pyi") if self._failure.is_type_check else (".py",)
        paths = [path for path in self._new.listing.files if path.endswith(suffixes) and not is_noise(path)]
        found: dict[str, set[str]] = defaultdict(set)
        budget = _MOST_BYTES_INDEXED
        for path in sorted(paths, key=lambda path: (path.count("/"), path)):
            source = self._new.data(path) or b""
            for name in _DEFINED_NAME.findall(source) + _ASSIGNED_NAME.findall(b"\n" + source):
                found[name.decode()].add(path)
            budget -= len(source)
            if budget < 0:
                break
        return found


def _is_from_stdlib(definition: Definition) -> bool:
    statement = definition.nodes[0]
    if isinstance(statement, ast.ImportFrom) and statement.module and not statement.level:
        return statement.module.partition(".")[0] in sys.stdlib_module_names
    return isinstance(statement, ast.Import) and statement.names[0].name in sys.stdlib_module_names
