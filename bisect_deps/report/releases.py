"""A culprit's releases between the sides, with what the runs showed of each."""

from __future__ import annotations

from collections.abc import Sequence

from bisect_deps.model.packages import ChangeKind, Release
from bisect_deps.model.readings import Verdict
from bisect_deps.model.releases import between, eligible
from bisect_deps.model.results import TimelineEntry
from bisect_deps.search.answers import Answer, Cause, Remedy


def timeline_of(cause: Cause, answer: Answer, releases: Sequence[Release]) -> list[TimelineEntry]:
    """List the releases that were tested or could have been, in the direction from GOOD to BAD."""
    whole = answer.sides.change(cause.key)
    old = whole.good.parsed_version if whole.good else None
    new = whole.bad.parsed_version if whole.bad else None
    if old is None or new is None or old == new:
        return []
    verdicts = _verdicts_by_version(cause, answer)
    in_range = between(eligible(releases), whole)
    entries = []
    for release in releases:
        version = release.package.version
        if version in verdicts or release in in_range:
            entries.append(TimelineEntry(version, release.published, verdicts.get(version)))
    if new < old:
        entries.reverse()
    return entries


def _verdicts_by_version(cause: Cause, answer: Answer) -> dict[str, Verdict]:
    whole = answer.sides.change(cause.key)
    verdicts = {}
    for run in answer.judge.log:
        package = run.mix.get(cause.key)
        reading = answer.judge.verdict(run.mix, target=cause.signature)
        if package and reading and package not in (whole.good, whole.bad):
            verdicts[package.version] = reading.compared_with(cause.signature)
    for package in whole.good, cause.change.good:
        if package:
            verdicts[package.version] = Verdict.PASS
    for package in whole.bad, cause.change.bad:
        if package:
            verdicts[package.version] = Verdict.FAIL
    return verdicts


def known_bad_versions(remedy: Remedy, answer: Answer, timeline: Sequence[TimelineEntry]) -> list[str]:
    """List the versions from the first bad one to BAD's, and the later ones that were seen to fail in the same way."""
    whole = answer.sides.change(remedy.cause.key)
    if whole.kind is ChangeKind.REBUILT:
        return []
    versions = [package.version for package in (remedy.cause.change.bad, whole.bad) if package]
    listed = [entry.version for entry in timeline]
    if len(versions) == 2 and set(versions) <= set(listed):
        first_bad, on_bad = versions
        versions = listed[listed.index(first_bad) : listed.index(on_bad) + 1]
    versions += [tried.package.version for tried in remedy.later if tried.verdict is Verdict.FAIL]
    return [version for version in dict.fromkeys(versions) if version]
