"""Finds the releases that a side may have had at its instant, and that a resolver passes over today."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor

from bisect_deps.model.packages import Change, Mix, Package
from bisect_deps.model.releases import eligible, newer_than
from bisect_deps.model.snapshots import Snapshot
from bisect_deps.sides.resolving import Resolver
from bisect_deps.snapshots.instants import is_instant

LOOKUPS_AT_ONCE = 8


def yanked_since(side: Snapshot, mix: Mix, resolver: Resolver) -> list[Package]:
    """Return each package's newest such release that the requirements allow. The mix has the side's build tools too."""
    dated = [package for package in mix.by_key.values() if package.as_of]
    with ThreadPoolExecutor(LOOKUPS_AT_ONCE) as pool:
        successors = list(pool.map(lambda package: _yanked_successors(package, resolver), dated))
    as_resolved = {package.key: package for package in side.packages if not package.url}
    # Packages that move in lockstep are yanked together, and neither resolves without the other.
    newest = {releases[0].key: releases[0] for releases in successors if releases and not releases[0].builds}

    def is_allowed(release: Package) -> bool:
        if release.builds or not is_instant(side.source):
            return True
        alone = as_resolved | {release.key: release}
        together = as_resolved | newest | {release.key: release}
        return any(resolver.allows(list(pins.values()), side.instant) for pins in (alone, together))

    allowed = [next(filter(is_allowed, releases), None) for releases in successors]
    return [release for release in allowed if release]


def _yanked_successors(package: Package, resolver: Resolver) -> list[Package]:
    """Return the releases after this one that were there at the package's instant and are yanked, newest first."""
    assert package.as_of
    releases = resolver.releases.for_change(Change(None, package))
    newer = newer_than(eligible(releases, yanked=True), package)
    return [each.package for each in newer if each.yanked and each.published and each.published < package.as_of]
