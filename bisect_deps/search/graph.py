"""Which changes need which, and so which mixes between two sides hold together."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cache

from packaging.specifiers import SpecifierSet

from bisect_deps.model.packages import Change, Mix, Need, Package

Needs = Mapping[Package, Sequence[Need] | None]
Group = tuple[str, ...]  # the keys of changes in lockstep


@cache
def _allows(specifier: str, version: str) -> bool:
    return SpecifierSet(specifier).contains(version, prereleases=True)


def satisfies(package: Package | None, need: Need) -> bool:
    return package is not None and (
        not need.specifier or not package.version or _allows(need.specifier, package.version)
    )


def _reachable(edges: Sequence[set[int]]) -> list[int]:
    """For each node, the set of nodes that it reaches, as bits. Warshall's algorithm, a row at a time."""
    rows = [sum(1 << other for other in others | {node}) for node, others in enumerate(edges)]
    for via, others in enumerate(edges):
        if others:
            bit, onward = 1 << via, rows[via]
            rows = [row | onward if row & bit else row for row in rows]
    return rows


class Graph:
    """The changes from `start` to `end`. A set of groups is valid when it holds all that its members need."""

    def __init__(self, start: Mix, end: Mix, needs: Needs, together: Iterable[frozenset[str]] = ()) -> None:
        self.start, self.end = start, end
        self.changes = {change.key: change for change in start.changes_to(end)}
        keys = list(self.changes)
        number = {key: position for position, key in enumerate(keys)}
        edges: list[set[int]] = [set() for _ in keys]
        for change, other in self._implications(needs):
            edges[number[change]].add(number[other])
        # One build tool serves several builds, and moves for all of them at once.
        tools = {change.either.name for change in self.changes.values() if change.either.builds}
        same_tool = [frozenset(key for key in keys if key.startswith(f"{tool}@")) for tool in tools]
        for declared in [*together, *same_tool]:
            members = {number[key] for key in declared if key in number}
            for member in members:
                edges[member] |= members
        rows = _reachable(edges)
        members_by_row: dict[int, list[str]] = {}
        for key, row in zip(keys, rows, strict=True):
            members_by_row.setdefault(row, []).append(key)
        self._rows = {tuple(members): row for row, members in members_by_row.items()}
        self._bits = {group: 1 << number[group[0]] for group in self._rows}
        self.groups: list[Group] = list(self._rows)
        self.group_of = {key: group for group in self.groups for key in group}

    def _implications(self, needs: Needs) -> Iterable[tuple[str, str]]:
        for key, change in self.changes.items():
            for package, own_side, other_side in (
                (change.bad, self.end, self.start),
                (change.good, self.start, self.end),
            ):
                for need in (needs.get(package) if package else None) or ():
                    # A need that the package's own side violates is ignored: real environments have those.
                    if (
                        need.name in self.changes
                        and satisfies(own_side.get(need.name), need)
                        and not satisfies(other_side.get(need.name), need)
                    ):
                        yield (key, need.name) if own_side is self.end else (need.name, key)

    def needed_by(self, group: Group) -> frozenset[Group]:
        """The group, and all that must be applied for it to be."""
        row = self._rows[group]
        return frozenset(other for other, bit in self._bits.items() if row & bit)

    def needing(self, group: Group) -> frozenset[Group]:
        """The group, and all that must be reverted for it to be."""
        return frozenset(other for other, row in self._rows.items() if row & self._bits[group])

    def in_order(self, wishes: Sequence[Group]) -> list[Group]:
        """These groups as early as wished, but each after the ones that it needs."""
        left, order = set(wishes), list[Group]()
        for group in wishes:
            if group in left:
                needed = sorted(self.needed_by(group) & left, key=lambda each: (self._rows[each].bit_count(), each))
                left.difference_update(needed)
                order += needed
        return order

    def mix(self, groups: Iterable[Group]) -> Mix:
        return self.start.swap({change.key: change.bad for change in self.changes_in(groups)})

    def changes_in(self, groups: Iterable[Group]) -> list[Change]:
        return [self.changes[key] for group in sorted(groups) for key in group]
