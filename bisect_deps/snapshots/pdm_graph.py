"""Walks a pdm.lock whose entries have no groups or markers: one from before PDM 2.11, or with `no_inherit_metadata`."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from bisect_deps.model.packages import normalise, path_of
from bisect_deps.snapshots.collector import Collector
from bisect_deps.snapshots.document import Table
from bisect_deps.snapshots.locked_files import is_for_another_platform
from bisect_deps.snapshots.requirement_lines import NAME
from bisect_deps.snapshots.target import Target

_NAME_AND_EXTRAS = re.compile(rf"(?P<name>{NAME})\s*(\[(?P<extras>[^\]]*)\])?")


@dataclass(frozen=True)
class _Dependency:
    name: str
    extras: frozenset[str] = frozenset()
    marker: str = ""
    parent_extras: frozenset[str] = frozenset()  # those of the entry or project that has this dependency


def filenames_of(entry: Table) -> list[str]:
    return [file.get("file") or path_of(file.get("url", "")).name for file in entry["files"]]


def reached_entries(
    entries: list[Table], project: Table, groups: set[str], target: Target, found: Collector
) -> list[Table]:
    """Return the entries that these groups of the project need on the target."""
    if not project and any(entry.get("dependencies") for entry in entries):
        found.note(
            f"{found.document.name} does not say which packages the project asks for, or under which markers, and no "
            "pyproject.toml is beside it; a package that no other requires is taken as asked for. "
            "To be exact, put the project's pyproject.toml beside the lock"
        )
    graph = _Graph(entries)
    declared = _Declared(project)
    roots = declared.in_groups(groups)
    # The project may have changed since, or compute its dependencies.
    for entry in graph.roots_beyond(declared.in_groups(declared.groups)):
        if not is_for_another_platform(filenames_of(entry), target):
            roots.append(_dependency_on(entry))
    reached = graph.reached_from(roots, lambda each: target.applies(each.marker, extras=each.parent_extras))
    return [entry for entry in entries if id(entry) in reached]


class _Declared:
    """What a pyproject.toml asks for."""

    def __init__(self, project: Table) -> None:
        standard = project.get("project", {})
        self._own_name = normalise(standard.get("name", ""))
        self.groups: dict[str, list[str | Table]] = {"default": list(standard.get("dependencies", []))}
        development = project.get("tool", {}).get("pdm", {}).get("dev-dependencies", {})
        for table in standard.get("optional-dependencies", {}), project.get("dependency-groups", {}), development:
            for name, items in table.items():
                self.groups.setdefault(normalise(name), []).extend(items)

    def in_groups(self, names: Iterable[str]) -> list[_Dependency]:
        """Return the dependencies of these groups, and of those that they include."""
        dependencies = []
        pending, seen = set(names), set()
        while pending:
            group = pending.pop()
            seen.add(group)
            included = set()
            for item in self.groups.get(group, []):
                if isinstance(item, dict):
                    included.add(normalise(item["include-group"]))
                    continue
                for dependency in _dependencies([item], frozenset([group])):
                    dependencies.append(dependency)
                    if dependency.name == self._own_name:  # all = ["mine[docs]"]
                        included |= dependency.extras
            pending |= included - seen
        return dependencies


class _Graph:
    """A lock's entries. A package has one of its own, and one more for each set of extras that it is asked with."""

    def __init__(self, entries: list[Table]) -> None:
        self.entries = entries
        self.entries_by_name: dict[str, list[Table]] = {}
        for entry in entries:
            self.entries_by_name.setdefault(normalise(entry["name"]), []).append(entry)

    def reached_from(
        self, roots: list[_Dependency], applies: Callable[[_Dependency], bool], known: set[int] | None = None
    ) -> set[int]:
        """Return the `id` of each entry that is reached. The walk stops at those that are `known`."""
        reached: set[int] = set()
        stack = list(roots)
        while stack:
            dependency = stack.pop()
            if not applies(dependency):
                continue
            for entry in self._entries_for(dependency):
                if id(entry) not in reached and id(entry) not in (known or ()):
                    reached.add(id(entry))
                    stack += _needs_of(entry)
        return reached

    def roots_beyond(self, declared: list[_Dependency]) -> list[Table]:
        """Return the entries that must also have been asked for, since the lock holds more than these need."""
        required = {id(each) for entry in self.entries for need in _needs_of(entry) for each in self._entries_for(need)}
        explained = self.reached_from(declared, _anywhere)
        roots = []
        # One that another requires is a root only if it is still left over, as in a cycle.
        for entry in sorted(self.entries, key=lambda entry: id(entry) in required):
            if id(entry) not in explained:
                roots.append(entry)
                explained |= self.reached_from([_dependency_on(entry)], _anywhere, explained)
        return roots

    def _entries_for(self, dependency: _Dependency) -> list[Table]:
        return [each for each in self.entries_by_name.get(dependency.name, []) if _extras_of(each) <= dependency.extras]


def _anywhere(dependency: _Dependency) -> bool:
    return True


def _extras_of(entry: Table) -> frozenset[str]:
    return frozenset(map(normalise, entry.get("extras", [])))


def _dependency_on(entry: Table) -> _Dependency:
    return _Dependency(normalise(entry["name"]), _extras_of(entry))


def _needs_of(entry: Table) -> list[_Dependency]:
    return _dependencies(entry.get("dependencies", []), _extras_of(entry))


def _dependencies(lines: list[str], parent_extras: frozenset[str]) -> list[_Dependency]:
    """Read lines such as `lib[x]>=1; os_name == "nt"` and `-e file:///lib#egg=lib`. Those with no name are left out."""
    dependencies = []
    for line in lines:
        requirement, _, marker = line.partition(";")
        requirement = requirement.removeprefix("-e ").rpartition("egg=")[2]
        if named := _NAME_AND_EXTRAS.match(requirement.strip()):
            extras = frozenset(map(normalise, (named["extras"] or "").replace(",", " ").split()))
            dependencies.append(_Dependency(normalise(named["name"]), extras, marker.strip(), parent_extras))
    return dependencies
