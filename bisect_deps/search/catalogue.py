"""What the search has learned about packages: their needs and their releases."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from bisect_deps.model.packages import Change, Mix, Need, Package, Release, parse_version
from bisect_deps.search.answers import Problem
from bisect_deps.search.graph import Graph, satisfies
from bisect_deps.search.requests import Describe, ListReleases, Steps


class Catalogue:
    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.needs: dict[Package, Sequence[Need] | None] = {}
        self._releases: dict[str, Sequence[Release]] = {}

    def describe(self, packages: Iterable[Package]) -> Steps[None]:
        if unknown := tuple(package for package in packages if package not in self.needs):
            self.needs.update((yield Describe(unknown)))

    def graph(self, start: Mix, end: Mix, together: Iterable[frozenset[str]] = ()) -> Steps[Graph]:
        yield from self.describe(start.packages ^ end.packages)
        return Graph(start, end, self.needs, [*self.problem.together, *together])

    def tolerated(self, requirer: Package, need: Need) -> bool:
        """Whether a side itself violates this package's need for the other."""
        sides = [side for side in (self.problem.good, self.problem.bad) if side.get(requirer.key)]
        for side in [side for side in sides if requirer in side.packages] or sides:
            for own in self.needs.get(side.by_key[requirer.key]) or ():
                if own.name == need.name and not satisfies(side.get(own.name), own):
                    return True
        return False

    def releases(self, package: Package) -> Steps[Sequence[Release]]:
        """Every release, oldest first. The sides' own releases are spelled as the sides spell them."""
        if package.url:
            return ()
        if package.key not in self._releases:
            good, bad = self.problem.good.get(package.key), self.problem.bad.get(package.key)
            listed: Sequence[Release] = yield ListReleases(Change(good, bad or (None if good else package)))
            own = {parse_version(each.version): each for each in (good, bad) if each and not each.url}
            self._releases[package.key] = [
                Release(
                    own.get(parse_version(each.package.version), each.package), each.published, each.yanked, each.url
                )
                for each in listed
            ]
        return self._releases[package.key]

    def eligible(self, package: Package) -> Steps[list[Release]]:
        """The releases that a search may try."""
        sides = [side.get(package.key) for side in (self.problem.good, self.problem.bad)]
        early = any((version := parse_version(each.version)) and version.is_prerelease for each in sides if each)
        return [
            release
            for release in (yield from self.releases(package))
            if (version := parse_version(release.package.version))
            and (early or not version.is_prerelease)
            and (self.problem.include_yanked or not release.yanked)
        ]

    def between(self, change: Change) -> Steps[list[Release]]:
        """The releases strictly between a change's two, in the direction from good to bad."""
        if not change.good or not change.bad or change.good.url or change.bad.url:
            return []
        old, new = parse_version(change.good.version), parse_version(change.bad.version)
        if old is None or new is None or old == new:
            return []
        low, high = sorted((old, new))
        # A build on the bad side could not have used a tool that was published after it.
        tool = self.problem.bad.get(change.key) if change.bad.builds else None
        cutoff = tool.as_of if tool else None
        found = [
            release
            for release in (yield from self.eligible(change.bad))
            if (version := parse_version(release.package.version))
            and low < version < high
            and version.public not in (low.public, high.public)
            and not (cutoff and release.published and release.published > cutoff)
        ]
        return found if old < new else found[::-1]
