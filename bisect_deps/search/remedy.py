"""Chooses the pins, and tests them exactly as they will be suggested."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from bisect_deps.model.packages import Change, ChangeKind, Mix, Package, parse_version
from bisect_deps.model.readings import Verdict
from bisect_deps.search.answers import Cause, Remedy
from bisect_deps.search.catalogue import Catalogue
from bisect_deps.search.fitting import Fitting
from bisect_deps.search.graph import satisfies
from bisect_deps.search.lab import Lab
from bisect_deps.search.requests import Progress, Steps

Wishes = Mapping[str, Package | None]


def reverting(causes: Sequence[Cause]) -> dict[str, Package | None]:
    return {cause.key: cause.change.good for cause in causes}


def reverted(catalogue: Catalogue, causes: Sequence[Cause]) -> Steps[Mix | None]:
    """BAD without these causes."""
    bad = catalogue.problem.bad
    companions = {change.key: change.good for cause in causes for change in cause.edge.changes}
    # The edge's own companions come first, since they are the ones that were seen to pass.
    as_tested = yield from Fitting(catalogue).fit(bad, {**reverting(causes), **companions})
    return as_tested or (yield from Fitting(catalogue).fit(bad, reverting(causes)))


def prescribe(lab: Lab, catalogue: Catalogue, causes: Sequence[Cause]) -> Steps[tuple[list[Remedy], Mix | None]]:
    """A remedy for each cause, and BAD with all of them if the canary passes on it."""
    bad = catalogue.problem.bad
    moves: dict[str, Wishes] = {}
    for cause in causes:
        mix = yield from reverted(catalogue, [cause])
        mix = yield from _without_yanked(catalogue, mix or bad.swap(reverting([cause])))
        moves[cause.key] = {change.key: change.bad for change in bad.changes_to(mix)}
    companions = {key: tuple(other for other in wishes if other != key) for key, wishes in moves.items()}
    tried: dict[str, tuple[Package, bool | None]] = {}
    for cause in [] if catalogue.problem.quick else causes:
        # Its partners stay as in BAD, or any release would pass.
        others = [wishes for key, wishes in moves.items() if key != cause.key and key not in cause.partners]
        background = bad.swap({key: package for wishes in others for key, package in wishes.items()})
        newest = yield from newest_release(catalogue, cause.key, background)
        mix = (yield from Fitting(catalogue).fit(background, {cause.key: newest})) if newest else None
        if newest and mix:
            yield Progress(0, 1)
            verdict = yield from lab.verdict(mix, cause.signature)
            tried[cause.key] = newest, {Verdict.PASS: True, Verdict.FAIL: False}.get(verdict or Verdict.SKIP)
            if verdict is Verdict.PASS:
                moves[cause.key] = {change.key: change.bad for change in background.changes_to(mix)}
    # A cause's own pin outranks a move that another cause's pin would drag it into.
    wishes = {key: package for each in moves.values() for key, package in each.items()}
    wishes.update({key: each[key] for key, each in moves.items() if key in each})
    fixed = yield from Fitting(catalogue, sides_only=True).fit(bad, wishes)
    if fixed != bad.swap(wishes) or not fixed or (yield from lab.verdict(fixed, None)) is not Verdict.PASS:
        fixed = None
    remedies, taken = [], set(moves)
    for cause in causes:
        own = [key for key in (cause.key, *sorted(moves[cause.key].keys() - taken)) if key in wishes]
        taken.update(own)
        steps = tuple(Change(wishes[key], bad.get(key)) for key in own)
        remedies.append(Remedy(cause, steps, companions[cause.key], *tried.get(cause.key, (None, None))))
    return remedies, fixed


def newest_release(catalogue: Catalogue, key: str, background: Mix) -> Steps[Package | None]:
    """The newest release past BAD that the packages which did not move allow."""
    problem = catalogue.problem
    change = Change(problem.good.get(key), problem.bad.get(key))
    current = parse_version(change.bad.version) if change.bad else None
    if not change.bad or current is None or change.kind is ChangeKind.DOWNGRADED:
        return None
    unmoved = background.packages & problem.good.packages
    yield from catalogue.describe(unmoved)
    caps = [
        need
        for package in unmoved & problem.bad.packages
        for need in catalogue.needs[package] or ()
        if need.name == key and not catalogue.tolerated(package, need)
    ]
    for release in reversed((yield from catalogue.eligible(change.bad))):
        version = parse_version(release.package.version)
        if (
            version
            and version > current
            and not release.yanked
            and all(satisfies(release.package, cap) for cap in caps)
        ):
            return release.package
    return None


def _without_yanked(catalogue: Catalogue, mix: Mix) -> Steps[Mix]:
    """Step further back from each yanked release that we would pin. With nowhere to go, that pin is dropped."""
    bad = catalogue.problem.bad
    for change in bad.changes_to(mix):
        releases = list((yield from catalogue.releases(change.bad))) if change.bad else []
        position = next((place for place, each in enumerate(releases) if each.package == change.bad), None)
        if position is None or not releases[position].yanked:
            continue
        further = releases[position + 1 :] if change.kind is ChangeKind.UPGRADED else releases[:position][::-1]
        eligible = yield from catalogue.eligible(change.either)
        choice = next((each.package for each in further if not each.yanked and each in eligible), None)
        mix = (choice and (yield from Fitting(catalogue).fit(mix, {change.key: choice}))) or bad
    return mix
