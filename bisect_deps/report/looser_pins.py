"""Pins that allow more releases than the one that was tested. Each must keep the canary passing on its own."""

from __future__ import annotations

from collections.abc import Sequence

from bisect_deps.model.caps import cap_below
from bisect_deps.model.packages import ChangeKind, Need, Package, Release, parse_version
from bisect_deps.model.readings import Verdict
from bisect_deps.model.releases import eligible, is_prerelease, newer_than
from bisect_deps.model.results import Culprit
from bisect_deps.search.answers import Remedy


def looser_pins(culprit: Culprit, remedy: Remedy, releases: Sequence[Release]) -> list[str]:
    failing = remedy.cause.change.bad
    pinned = next((move.good for move in remedy.back if move.key == remedy.cause.key), None)
    has_range = culprit.change not in (ChangeKind.REMOVED, ChangeKind.ADDED, ChangeKind.REBUILT)
    if not (has_range and failing and pinned and culprit.last_good and remedy.companions_follow):
        return []
    installable = eligible(releases, prereleases=is_prerelease(failing))
    first_unsafe = culprit.first_failing or next(iter(culprit.candidates or ()), failing.version)
    if culprit.change is ChangeKind.DOWNGRADED:
        limits = [_floor(first_unsafe, culprit, installable)]
    else:
        limits = [_cap(first_unsafe, remedy), _exclusions(culprit, remedy, pinned, installable)]
    return [culprit.package + limit for limit in limits if limit and Need(pinned.name, limit).is_met_by(pinned)]


def _cap(first_unsafe: str, remedy: Remedy) -> str | None:
    if remedy.moves_to_fix or not _can_be_a_bound(first_unsafe):
        return None
    return cap_below(first_unsafe)


def _floor(first_unsafe: str, culprit: Culprit, installable: Sequence[Release]) -> str | None:
    """Return a floor for a downgrade. It needs a cap too if there are releases past GOOD's, since none was tested."""
    if not culprit.good or not _can_be_a_bound(first_unsafe) or not _can_be_a_bound(culprit.good):
        return None
    if newer_than(installable, Package(culprit.package, culprit.good)):
        return f">{first_unsafe},<={culprit.good}"
    return f">{first_unsafe}"


def _exclusions(culprit: Culprit, remedy: Remedy, pinned: Package, installable: Sequence[Release]) -> str | None:
    """Return a `!=` for each bad release, if every other release up to the newest was seen to pass."""
    if not culprit.first_failing or not culprit.known_bad:
        return None
    passed = [tried.package.version for tried in remedy.later if tried.verdict is Verdict.PASS]
    judged = {parse_version(version) for version in (*culprit.known_bad, *passed, culprit.last_good)}
    if any(release.package.parsed_version not in judged for release in newer_than(installable, pinned)):
        return None
    return ",".join(f"!={version}" for version in culprit.known_bad)


def _can_be_a_bound(version: str) -> bool:
    parsed = parse_version(version)
    return parsed is not None and not parsed.local
