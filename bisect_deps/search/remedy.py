"""Chooses the pins, and tests them exactly as they will be suggested."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from bisect_deps.model.events import Listener
from bisect_deps.model.packages import Change, ChangeKind, Key, Mix, Need, Package
from bisect_deps.model.readings import Verdict
from bisect_deps.search.answers import Cause, NewestTried, Remedy
from bisect_deps.search.catalogue import Catalogue
from bisect_deps.search.fitting import Wishes, fit
from bisect_deps.search.tester import Tester


def bad_without(catalogue: Catalogue, causes: Sequence[Cause]) -> Mix | None:
    """Return BAD with these causes reverted, or None if that does not hold together."""
    bad = catalogue.problem.sides.bad
    leads = {cause.key: cause.change.good for cause in causes}
    # The edge's own companions come first, since they are the ones that were seen to pass.
    companions = {change.key: change.good for cause in causes for change in cause.edge.changes}
    return fit(catalogue, bad, leads | companions) or fit(catalogue, bad, leads)


def prescribe(
    tester: Tester, catalogue: Catalogue, causes: Sequence[Cause], listener: Listener
) -> tuple[list[Remedy], Mix | None]:
    """Return a remedy for each cause, and BAD with all of them if the canary passes on it."""
    bad = catalogue.problem.sides.bad
    reverts = {cause.key: _moves_that_revert(catalogue, cause) for cause in causes}
    moves = dict(reverts)
    tried: dict[Key, NewestTried] = {}
    for cause in causes:
        background = _with_other_remedies(bad, cause, moves)
        mix = _with_newest_release(catalogue, cause.key, background)
        if mix:
            listener.progress(0, 1)
            tried[cause.key] = NewestTried(mix.by_key[cause.key], tester.verdict(mix, cause.signature))
            if tried[cause.key].verdict is Verdict.PASS:
                moves[cause.key] = _moves_between(background, mix)

    wishes = _merged(moves)
    fixed = bad.swap(wishes)
    holds_together = fit(catalogue, bad, wishes, sides_only=True) == fixed
    is_verified = holds_together and tester.verdict(fixed) is Verdict.PASS

    remedies = []
    taken = set(moves)  # a companion of several causes is listed under the first
    for cause in causes:
        companions = sorted(moves[cause.key].keys() - taken)
        taken.update(companions)
        changes = tuple(Change(wishes[key], bad.get(key)) for key in [cause.key, *companions] if key in wishes)
        back_keys = sorted(reverts[cause.key], key=lambda key: key != cause.key)
        back = tuple(Change(reverts[cause.key][key], bad.get(key)) for key in back_keys)
        moves_with = tuple(key for key in reverts[cause.key] if key != cause.key)
        remedies.append(Remedy(cause, changes, moves_with, tried.get(cause.key), back))
    return remedies, fixed if is_verified else None


def _moves_between(start: Mix, end: Mix) -> Wishes:
    return {change.key: change.bad for change in start.changes_to(end)}


def _moves_that_revert(catalogue: Catalogue, cause: Cause) -> Wishes:
    bad = catalogue.problem.sides.bad
    reverted = bad_without(catalogue, [cause]) or bad.reverting([cause.change])
    return _moves_between(bad, _without_yanked(catalogue, reverted))


def _with_other_remedies(bad: Mix, cause: Cause, moves: Mapping[Key, Wishes]) -> Mix:
    """Return BAD with the other causes remedied. The cause's partners stay as in BAD, or any release would pass."""
    mix = bad
    for key, wishes in moves.items():
        if key != cause.key and key not in cause.partners:
            mix = mix.swap(wishes)
    return mix


def _merged(moves: Mapping[Key, Wishes]) -> Wishes:
    """Join each cause's moves. A cause's own pin outranks a move that another cause's pin would drag it into."""
    merged: dict[Key, Package | None] = {}
    for wishes in moves.values():
        merged.update(wishes)
    for key, wishes in moves.items():
        if key in wishes:
            merged[key] = wishes[key]
    return merged


def _with_newest_release(catalogue: Catalogue, key: Key, background: Mix) -> Mix | None:
    """Return the background with the newest release past BAD that the packages which did not move allow."""
    sides = catalogue.problem.sides
    change = sides.change(key)
    if catalogue.problem.quick or not change.bad or change.kind is ChangeKind.DOWNGRADED:
        return None
    unmoved = background.packages & sides.good.packages & sides.bad.packages
    catalogue.learn(unmoved)
    caps: list[Need] = []
    for package in unmoved:
        caps += [need for need in catalogue.binding_needs(package) if need.key == key]
    newest = catalogue.newest(change.bad, caps)
    return fit(catalogue, background, {key: newest}) if newest else None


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
