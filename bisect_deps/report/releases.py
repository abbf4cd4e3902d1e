"""A culprit's releases between the sides, with what the runs showed of each."""

from __future__ import annotations

from collections.abc import Sequence

from bisect_deps.model.packages import ChangeKind, Mix, Release
from bisect_deps.model.readings import Verdict
from bisect_deps.model.releases import between, eligible
from bisect_deps.model.results import TimelineEntry
from bisect_deps.search.answers import Answer, Cause, Remedy
from bisect_deps.search.doubts import shares_failure


def timeline_of(remedy: Remedy, answer: Answer, releases: Sequence[Release]) -> list[TimelineEntry]:
    """List the releases that were tested or could have been, in the direction from GOOD to BAD."""
    whole = answer.sides.change(remedy.cause.key)
    old = whole.good.parsed_version if whole.good else None
    new = whole.bad.parsed_version if whole.bad else None
    if old is None or new is None or old == new:
        return []
    verdicts = _verdicts_by_version(remedy, answer)
    in_range = between(eligible(releases), whole)
    entries = []
    for release in releases:
        version = release.package.version
        if version in verdicts or release in in_range:
            entries.append(TimelineEntry(version, release.published, verdicts.get(version)))
    if new < old:
        entries.reverse()
    return entries


def _verdicts_by_version(remedy: Remedy, answer: Answer) -> dict[str, Verdict]:
    cause = remedy.cause
    whole = answer.sides.change(cause.key)
    verdicts = {}
    for mix in answer.judge.log.all_mixes:
        package = mix.get(cause.key)
        reading = answer.judge.verdict(mix, target=cause.signature)
        if package and reading:
            verdict = reading.compared_with(cause.signature)
            if _is_its_own(verdict, mix, cause, answer):
                verdicts[package.version] = verdict
    for tried in remedy.later:
        verdicts[tried.package.version] = tried.verdict
    for package in whole.good, cause.change.good:
        if package:
            verdicts[package.version] = Verdict.PASS
    for package in whole.bad, cause.change.bad:
        if package:
            verdicts[package.version] = Verdict.FAIL
    return verdicts


def _is_its_own(verdict: Verdict, mix: Mix, cause: Cause, answer: Answer) -> bool:
    """Whether the verdict speaks of this cause's release, and not of something else in the mix."""
    if verdict is Verdict.PASS:
        return not cause.partners  # without its partner, a bad release passes too
    if verdict is Verdict.FAIL:
        others = [remedy.cause for remedy in answer.remedies if remedy.cause.key not in (cause.key, *cause.partners)]
        return not shares_failure(cause, others)
    neighbours = {change.key.name for change in cause.edge.failing.changes_to(mix)}
    return mix in cause.otherwise or neighbours <= cause.names


def known_bad_versions(remedy: Remedy, answer: Answer, timeline: Sequence[TimelineEntry]) -> list[str]:
    """List the versions from the first failing one to BAD's, and the later ones that failed as BAD does."""
    whole = answer.sides.change(remedy.cause.key)
    if whole.kind is ChangeKind.REBUILT:
        return []
    cause = remedy.cause
    first_failing = (cause.first_failing or cause.edge.failing).get(cause.key)
    versions = [package.version for package in (first_failing, whole.bad) if package]
    listed = [entry.version for entry in timeline]
    if len(versions) == 2 and set(versions) <= set(listed):
        first_bad, on_bad = versions
        versions = listed[listed.index(first_bad) : listed.index(on_bad) + 1]
    versions += [tried.package.version for tried in remedy.later if tried.verdict is Verdict.FAIL]
    return [version for version in dict.fromkeys(versions) if version]
