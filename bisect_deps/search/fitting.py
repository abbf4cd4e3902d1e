"""Puts chosen releases into a mix, and moves as few neighbours as it takes for the mix to hold together.

A resolver would also repair what the sides themselves violate, and fetch what they left out on purpose.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime

from bisect_deps.model.packages import Mix, Need, Package, Release, parse_version
from bisect_deps.search.catalogue import Catalogue
from bisect_deps.search.graph import satisfies
from bisect_deps.search.requests import Steps

TRIES = 8  # releases of one neighbour to fetch and look at


class Fitting:
    """One attempt. After a failed one, `blocker` names the package that could not move."""

    def __init__(self, catalogue: Catalogue, *, sides_only: bool = False, limits: Sequence[Need] = ()) -> None:
        self.catalogue, self.sides_only, self.limits = catalogue, sides_only, limits
        self.problem = catalogue.problem
        self.settled: dict[str, Package | None] = {}
        self.blocker: str | None = None
        self.anchor: Package | None = None

    def fit(self, background: Mix, wishes: Mapping[str, Package | None]) -> Steps[Mix | None]:
        self.settled = dict(wishes)
        self.anchor = next((package for package in wishes.values() if package), None)
        yield from self._add_companions(background)
        yield from self.catalogue.describe([*background.packages, *filter(None, self.settled.values())])
        if any(package and self.catalogue.needs[package] is None for package in self.settled.values()):
            return None
        while violation := next(self._violations(mix := background.swap(self.settled)), None):
            requirer, need = violation
            name = requirer.key if need.name in self.settled else need.name
            if name in self.settled or not (yield from self._move(name, mix, is_requirer=name == requirer.key)):
                self.blocker = name
                return None
        return mix

    def _add_companions(self, background: Mix) -> Steps[None]:
        """Move what goes with a wish though no metadata says so."""
        for key, wish in list(self.settled.items()):
            if wish and wish.builds:
                for twin in background.packages:
                    if twin.builds and twin.name == wish.name and twin.key not in self.settled:
                        sides = self._on_sides(twin.key)
                        same = (each for each in sides if each and each.version == wish.version)
                        self.settled[twin.key] = next(same, twin.at(wish.version))
            for name in sorted({name for group in self.problem.together if key in group for name in group}):
                if name not in self.settled and any(self._on_sides(name)):
                    self.settled[name] = yield from self._companion(name, key, wish)

    def _companion(self, name: str, key: str, wish: Package | None) -> Steps[Package | None]:
        for side in self.problem.good, self.problem.bad:
            if side.get(key) == wish:
                return side.get(name)
        releases = yield from self._nearest(next(filter(None, self._on_sides(name))))
        return releases[0] if releases else self.problem.good.get(name)

    def _on_sides(self, key: str) -> list[Package | None]:
        return [self.problem.bad.get(key), self.problem.good.get(key)]

    def _needs(self, package: Package) -> list[Need]:
        return [need for need in self.catalogue.needs.get(package) or () if not self.catalogue.tolerated(package, need)]

    def _violations(self, mix: Mix) -> Iterator[tuple[Package, Need]]:
        for package in mix.installed:
            for need in self.catalogue.needs.get(package) or ():
                involved = package.key in self.settled or need.name in self.settled
                if involved and not satisfies(mix.get(need.name), need) and not self.catalogue.tolerated(package, need):
                    yield package, need

    def _move(self, name: str, mix: Mix, is_requirer: bool) -> Steps[bool]:
        current, sides = mix.get(name), self._on_sides(name)
        # A package that is the same on both sides and caps another is most likely pinned by the user.
        pinned = is_requirer and sides[0] == sides[1] == current and self.problem.good != self.problem.bad
        if name in self.problem.held or pinned or (current and current.is_local):
            return False
        demands = [need for each in self.settled.values() if each for need in self._needs(each) if need.name == name]
        demands += [limit for limit in self.limits if limit.name == name]
        known = [package for package in sides if package != current and (package or is_requirer)]
        if (yield from self._settle_on_first(name, known, demands)):
            return True
        if self.sides_only:
            return False
        return (yield from self._settle_on_first(name, (yield from self._nearest(current or Package(name))), demands))

    def _settle_on_first(self, name: str, choices: Sequence[Package | None], demands: Sequence[Need]) -> Steps[bool]:
        for choice in [each for each in choices if all(satisfies(each, need) for need in demands)][:TRIES]:
            if choice:
                yield from self.catalogue.describe([choice])
                clashes = (need for need in self._needs(choice) if need.name in self.settled)
                if self.catalogue.needs[choice] is None or not all(
                    satisfies(self.settled[need.name], need) for need in clashes
                ):
                    continue
            self.settled[name] = choice
            return True
        return False

    def _nearest(self, package: Package) -> Steps[list[Package]]:
        """A neighbour's releases, starting with those that went with the wished release in its day."""
        anchor, day = self.anchor, None
        if anchor:
            own = yield from self.catalogue.releases(anchor)
            day = next((release.published for release in own if release.package.version == anchor.version), None)
        releases = [release for release in (yield from self.catalogue.eligible(package)) if not release.yanked]

        def distance(release: Release) -> tuple[bool, float]:
            twin = anchor is not None and parse_version(release.package.version) == parse_version(anchor.version)
            return not twin, _seconds_apart(release.published, day)

        releases.reverse()  # with no times to go by, the newest first
        return [release.package for release in sorted(releases, key=distance)]


def _seconds_apart(first: datetime | None, second: datetime | None) -> float:
    return abs((first - second).total_seconds()) if first and second else 0.0
