"""What the search has learned about packages: their needs and their releases."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace

from bisect_deps.model import releases
from bisect_deps.model.packages import Change, Key, Mix, Need, Package, Release
from bisect_deps.search.graph import Graph
from bisect_deps.search.problem import Problem
from bisect_deps.search.sources import PackageSource


class Catalogue:
    def __init__(self, problem: Problem, source: PackageSource) -> None:
        self.problem = problem
        self._source = source
        self._needs: dict[Package, Sequence[Need] | None] = {}
        self._releases: dict[Key, Sequence[Release]] = {}
        self._suiting: dict[Hashable, Package | None] = {}

    def learn(self, packages: Iterable[Package]) -> None:
        """Ask for the needs of these packages, all in one go."""
        unknown = [package for package in packages if package not in self._needs]
        if unknown:
            self._needs.update(self._source.needs_of(unknown))

    def can_be_fetched(self, package: Package) -> bool:
        self.learn([package])
        return self._needs[package] is not None

    def needs(self, package: Package) -> Sequence[Need]:
        """Return the package's needs, as far as they have been learned."""
        return self._needs.get(package) or ()

    def binding_needs(self, package: Package) -> list[Need]:
        """Return the package's needs, less those that the sides tolerate."""
        return [need for need in self.needs(package) if not self.is_tolerated(package, need)]

    def is_tolerated(self, requirer: Package, need: Need) -> bool:
        """Whether a side itself violates this package's need for the other."""
        with_package = [side for side in self.problem.sides if side.get(requirer.key)]
        with_release = [side for side in with_package if requirer in side.packages]
        for side in with_release or with_package:
            for own in self.needs(side.by_key[requirer.key]):
                if own.name == need.name and not own.is_met_by(side.get(own.key)):
                    return True
        return False

    def graph(self, start: Mix, end: Mix, together: Iterable[frozenset[Key]] = ()) -> Graph:
        self.learn(start.packages ^ end.packages)
        return Graph(start, end, self._needs, [*self.problem.declared_groups, *together])

    def releases(self, package: Package) -> Sequence[Release]:
        """Return every release, oldest first. The sides' own releases are spelled as the sides spell them."""
        if package.url:
            return ()
        if package.key not in self._releases:
            change = self.problem.sides.change(package.key)
            own = {each.parsed_version: each for each in (change.good, change.bad) if each and not each.url}
            if not change.good and not change.bad:
                change = Change(None, package)
            self._releases[package.key] = [
                replace(release, package=own.get(release.package.parsed_version, release.package))
                for release in self._source.releases_of(change)
            ]
        return self._releases[package.key]

    def eligible(self, package: Package) -> list[Release]:
        """Return the releases that a search may try. Pre-releases count when they are allowed, or a side has one."""
        on_a_side = any(releases.is_prerelease(side.get(package.key)) for side in self.problem.sides)
        prereleases = self.problem.prereleases or on_a_side
        return releases.eligible(self.releases(package), prereleases=prereleases, yanked=self.problem.include_yanked)

    def suggestible(self, package: Package) -> list[Release]:
        """Return the releases that a pin may name."""
        return [release for release in self.eligible(package) if not release.yanked]

    def newest(self, package: Package, limits: Iterable[Need] = ()) -> Package | None:
        """Return the newest release after this one that a pin may name and that the limits allow."""
        for release in releases.newer_than(self.suggestible(package), package):
            if all(limit.is_met_by(release.package) for limit in limits):
                return release.package
        return None

    def newest_suiting(self, choices: Sequence[Package], settled: Mapping[Key, Package | None]) -> Package | None:
        """Return the newest of these releases that resolves with the settled packages, if that can be learned."""
        question = tuple(choices), frozenset(settled.items())
        if question not in self._suiting:
            self._suiting[question] = self._source.newest_suiting(choices, settled)
        return self._suiting[question]

    def between(self, change: Change) -> list[Release]:
        """Return the releases to try between a change's two, in the direction from good to bad."""
        good, bad = change.good, change.bad
        if not good or not bad or good.url or bad.url or good.parsed_version == bad.parsed_version:
            return []
        found = releases.between(self.eligible(bad), change)
        tool = self.problem.sides.bad.get(change.key)
        if bad.builds and tool and tool.as_of:
            # A build on the bad side could not have used a tool that was published after it.
            return [release for release in found if not release.published or release.published <= tool.as_of]
        return found
