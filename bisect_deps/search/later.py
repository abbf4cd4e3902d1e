"""Tries the culprit's releases past BAD, in case one of them has the fix."""

from __future__ import annotations

from collections.abc import Sequence

from bisect_deps.model.packages import ChangeKind, Key, Mix, Need, Package
from bisect_deps.model.readings import Verdict
from bisect_deps.model.releases import newer_than
from bisect_deps.search.answers import Cause, LaterRelease
from bisect_deps.search.catalogue import Catalogue
from bisect_deps.search.fitting import fit
from bisect_deps.search.sources import EvidenceSource, Sources
from bisect_deps.search.tester import Tester


def try_later_releases(
    tester: Tester, catalogue: Catalogue, sources: Sources, cause: Cause, background: Mix
) -> list[LaterRelease]:
    """Try the newest release, and for an edit also the likeliest first one with the fix. Return them oldest first."""

    def attempt(package: Package) -> list[LaterRelease]:
        mix = fit(catalogue, background, {cause.key: package})
        if not mix:
            return []
        sources.listener.progress(0, 1)
        verdict = tester.verdict(mix, cause.signature)
        if verdict is Verdict.PASS and tester.verdict(mix) is not Verdict.PASS:  # it mends one test, and not all
            verdict = Verdict.OTHER_FAILURE
        return [LaterRelease(package, verdict, mix)]

    newest_first = _releases_past_bad(catalogue, cause.key, background)
    if not newest_first:
        return []
    if _still_looks_bad(sources.evidence, cause, newest_first[0]):
        newest = newest_first[0]
        sources.listener.note(f"{newest.name} {newest.version} was not run, since its files still show the fault")
        return []
    tried = attempt(newest_first[0])
    is_fixed = any(each.verdict is Verdict.PASS for each in tried)
    if is_fixed and catalogue.problem.asks_for_edit and len(newest_first) > 1:
        on_bad = catalogue.problem.sides.bad.by_key[cause.key]
        earliest = _likeliest_first_fix(sources.evidence, cause, newest_first, on_bad)
        if earliest != newest_first[0]:
            return attempt(earliest) + tried
    return tried


def _still_looks_bad(evidence: EvidenceSource, cause: Cause, newest: Package) -> bool:
    """Whether the files show the fault arriving with the first bad release, and the newest as no better than that."""
    last_good, first_bad = cause.change.good, cause.change.bad
    if not last_good or not first_bad or cause.otherwise:
        return False

    def looks_worse(before: Package, after: Package) -> bool:
        return evidence.first_bad_looking(cause.edge.failing, cause.signature, [before, after]) is not None

    return looks_worse(last_good, first_bad) and looks_worse(last_good, newest) and not looks_worse(newest, first_bad)


def _releases_past_bad(catalogue: Catalogue, key: Key, background: Mix) -> list[Package]:
    """Return the releases past BAD that the packages which did not move allow, newest first."""
    sides = catalogue.problem.sides
    change = sides.change(key)
    if catalogue.problem.quick or not change.bad or change.kind is ChangeKind.DOWNGRADED:
        return []
    unmoved = background.packages & sides.good.packages & sides.bad.packages
    catalogue.learn(unmoved)
    caps: list[Need] = []
    for package in unmoved:
        caps += [need for need in catalogue.binding_needs(package) if need.key == key]
    newer = [release.package for release in newer_than(catalogue.suggestible(change.bad), change.bad)]
    return [package for package in newer if all(cap.is_met_by(package) for cap in caps)]


def _likeliest_first_fix(
    evidence: EvidenceSource, cause: Cause, newest_first: Sequence[Package], on_bad: Package
) -> Package:
    """Return the oldest release whose files look fixed, or else the one right after BAD's."""
    # Seen from the newest release, the fix is a fault that begins somewhere on the way back to BAD.
    still_bad = evidence.first_bad_looking(cause.edge.failing, cause.signature, [*newest_first, on_bad])
    if still_bad is None:
        return newest_first[-1]
    return newest_first[still_bad - 1]
