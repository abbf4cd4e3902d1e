"""Takes causes out of BAD, and moves their companions back only as far as they must go."""

from __future__ import annotations

from collections.abc import Sequence

from bisect_deps.model.packages import ChangeKind, Key, Mix, Package
from bisect_deps.model.readings import Verdict
from bisect_deps.search.answers import Cause
from bisect_deps.search.catalogue import Catalogue
from bisect_deps.search.fitting import Wishes, fit
from bisect_deps.search.forcing import forcing_of
from bisect_deps.search.tester import Tester


def bad_without(tester: Tester, catalogue: Catalogue, causes: Sequence[Cause]) -> Mix | None:
    """Return BAD with these causes reverted, or None if that does not hold together."""
    return _passing_with_least_moves(tester, catalogue, causes) or _reverted(catalogue, causes)


def moves_that_revert(tester: Tester, catalogue: Catalogue, causes: Sequence[Cause]) -> dict[Key, Wishes]:
    """Return, for each cause, the moves that take it out of BAD."""
    bad = catalogue.problem.sides.bad
    without_all = _passing_with_least_moves(tester, catalogue, causes)
    moves = {}
    for cause in causes:
        reverted = _reverted(catalogue, [cause], least_moves=bool(without_all)) or bad.reverting([cause.change])
        if without_all:  # a companion of several causes has to suit them all
            reverted = bad.swap({key: without_all.get(key) for key in moves_between(bad, reverted)})
        moves[cause.key] = moves_between(bad, _without_yanked(catalogue, reverted))
    return moves


def companions_follow(catalogue: Catalogue, key: Key, moves: Wishes) -> bool:
    """Whether a resolver makes all these moves when it is told only of this package's."""
    if key not in moves:
        return False
    if any(group & moves.keys() for group in catalogue.problem.declared_groups):
        return False
    bad = catalogue.problem.sides.bad
    return fit(catalogue, bad, {key: moves[key]}, least_moves=True) == bad.swap(moves)


def moves_between(start: Mix, end: Mix) -> Wishes:
    return {change.key: change.bad for change in start.changes_to(end)}


def _passing_with_least_moves(tester: Tester, catalogue: Catalogue, causes: Sequence[Cause]) -> Mix | None:
    """Return the mix that a resolver would choose, if that is another mix than plain fitting's and it passes.

    It holds releases that neither side has. A fault in one of those did not break BAD, and must not be hunted.
    """
    mix = _reverted(catalogue, causes, least_moves=True)
    if mix and mix != _reverted(catalogue, causes) and tester.verdict(mix) is Verdict.PASS:
        return mix
    return None


def _reverted(catalogue: Catalogue, causes: Sequence[Cause], *, least_moves: bool = False) -> Mix | None:
    bad = catalogue.problem.sides.bad
    # Under a floor, a resolver that was forced back returns to GOOD's release, and not to the oldest that passes.
    forced = [cause for cause in causes if forcing_of(catalogue, cause)]
    others = [cause for cause in causes if cause not in forced]
    leads = {cause.key: cause.change.good for cause in others}
    leads |= {cause.key: catalogue.problem.sides.good.get(cause.key) for cause in forced}
    # The edge's own companions come first, since they are the ones that were seen to pass.
    companions = {change.key: change.good for cause in others for change in cause.edge.changes}
    with_companions = fit(catalogue, bad, leads | companions, least_moves=least_moves)
    return with_companions or fit(catalogue, bad, leads, least_moves=least_moves)


def _without_yanked(catalogue: Catalogue, mix: Mix) -> Mix:
    """Step further back from each yanked release that we would pin. With nowhere to go, return BAD itself."""
    bad = catalogue.problem.sides.bad
    for move in bad.changes_to(mix):
        if not move.bad or not _is_yanked(catalogue, move.bad):
            continue
        choice = _next_past(catalogue, move.bad, upwards=move.kind is ChangeKind.UPGRADED)
        stepped = fit(catalogue, mix, {move.key: choice}) if choice else None
        mix = stepped or bad
    return mix


def _is_yanked(catalogue: Catalogue, package: Package) -> bool:
    return any(release.yanked and release.package == package for release in catalogue.releases(package))


def _next_past(catalogue: Catalogue, package: Package, *, upwards: bool) -> Package | None:
    """Return the nearest release above or below this one that a pin may name."""
    packages = [release.package for release in catalogue.releases(package)]
    if not upwards:
        packages.reverse()
    suggestible = {release.package for release in catalogue.suggestible(package)}
    for candidate in packages[packages.index(package) + 1 :]:
        if candidate in suggestible:
            return candidate
    return None
