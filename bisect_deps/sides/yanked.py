"""Finds the releases that a side may have had at its instant, and that a resolver passes over today."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor

from bisect_deps.model.packages import Change, Mix, Package
from bisect_deps.model.snapshots import Snapshot
from bisect_deps.search.fallbacks import LOOKUPS_AT_ONCE, yanked_successors
from bisect_deps.sides.resolving import Resolver
from bisect_deps.snapshots.instants import is_instant


def yanked_since(side: Snapshot, mix: Mix, resolver: Resolver) -> list[str]:
    """Return the newest such release of each package, as a requirement. The mix has the side's build tools too."""

    def is_allowed(release: Package) -> bool:
        if release.builds or not is_instant(side.source):
            return True
        others = [each for each in side.packages if each.name != release.name and not each.url]
        return resolver.allows([release, *others], side.instant)

    def successors_of(package: Package) -> list[Package]:
        return yanked_successors(package, resolver.releases.for_change(Change(None, package)))

    dated = [package for package in mix.by_key.values() if package.as_of]
    with ThreadPoolExecutor(LOOKUPS_AT_ONCE) as pool:
        successors = list(pool.map(successors_of, dated))
    newest = [next(filter(is_allowed, releases), None) for releases in successors]
    return list(dict.fromkeys(release.requirement for release in newest if release))
