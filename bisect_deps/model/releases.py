"""Which of a package's releases count. Each function takes them oldest first, as an index lists them."""

from __future__ import annotations

from collections.abc import Iterable

from bisect_deps.model.packages import Change, Package, Release


def is_prerelease(package: Package | None) -> bool:
    return bool(package and package.parsed_version and package.parsed_version.is_prerelease)


def eligible(releases: Iterable[Release], *, prereleases: bool = False, yanked: bool = False) -> list[Release]:
    """Leave out pre-releases and yanked releases, unless they are asked for."""
    found = []
    for release in releases:
        if release.yanked and not yanked:
            continue
        if is_prerelease(release.package) and not prereleases:
            continue
        found.append(release)
    return found


def between(releases: Iterable[Release], change: Change) -> list[Release]:
    """Return the releases strictly between a change's two, in the direction from good to bad."""
    old = change.good.parsed_version if change.good else None
    new = change.bad.parsed_version if change.bad else None
    if old is None or new is None:
        return []
    low, high = sorted((old, new))
    found = []
    for release in releases:
        version = release.package.parsed_version
        # 2.0+cu128 sorts after 2.0+cpu, but it is another build of an end and no step between the ends.
        if version and low < version < high and version.public not in (low.public, high.public):
            found.append(release)
    if new < old:
        found.reverse()
    return found


def newer_than(releases: Iterable[Release], package: Package) -> list[Release]:
    """Return the releases after this package's, newest first."""
    own = package.parsed_version
    found = []
    for release in releases:
        version = release.package.parsed_version
        if own and version and version > own:
            found.append(release)
    return found[::-1]


def release_of(releases: Iterable[Release], package: Package | None) -> Release | None:
    """Return the release that has this package's version."""
    for release in releases:
        if package and release.package.parsed_version == package.parsed_version:
            return release
    return None
