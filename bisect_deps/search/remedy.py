"""Chooses the pins, and tests them exactly as they will be suggested."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from bisect_deps.model.packages import Change, Key, Mix, Package
from bisect_deps.model.readings import Verdict
from bisect_deps.search.answers import Cause, LaterRelease, Remedy
from bisect_deps.search.catalogue import Catalogue
from bisect_deps.search.fitting import Wishes, fit
from bisect_deps.search.forcing import forcing_of
from bisect_deps.search.forward import find_way_forward
from bisect_deps.search.later import try_later_releases
from bisect_deps.search.reverting import companions_follow, moves_between, moves_that_revert
from bisect_deps.search.sources import Sources
from bisect_deps.search.tester import Tester


def prescribe(
    tester: Tester, catalogue: Catalogue, causes: Sequence[Cause], sources: Sources, *, lean: bool
) -> tuple[list[Remedy], Mix | None]:
    """Return a remedy for each cause, and BAD with all of them if the canary passes on it.

    A lean remedy only goes back. It tries no later release, and no way forward.
    """
    bad = catalogue.problem.sides.bad
    reverts = moves_that_revert(tester, catalogue, causes)
    moves = dict(reverts)
    later: dict[Key, list[LaterRelease]] = {}
    for cause in causes:
        background = _with_other_remedies(bad, cause, moves)
        later[cause.key] = []
        if not lean:
            later[cause.key] = try_later_releases(tester, catalogue, sources, cause, background)
        moves[cause.key] = _move_to_fix(later[cause.key], background) or reverts[cause.key]

    wishes = _merged(moves)
    fixed = bad.swap(wishes)
    holds_together = fit(catalogue, bad, wishes, sides_only=True) == fixed
    is_verified = holds_together and tester.verdict(fixed) is Verdict.PASS

    remedies = []
    taken = set(moves)  # a companion of several causes is listed under the first
    for cause in causes:
        companions = sorted(moves[cause.key].keys() - taken)
        taken.update(companions)
        back = reverts[cause.key]
        remedy = Remedy(
            cause,
            moves=tuple(Change(wishes[key], bad.get(key)) for key in [cause.key, *companions] if key in wishes),
            moves_with=tuple(key for key in back if key != cause.key),
            later=tuple(later[cause.key]),
            back=_as_changes(back, bad, first=cause.key),
            companions_follow=companions_follow(catalogue, cause.key, back),
            forcing=forcing_of(catalogue, cause),
        )
        if not lean or catalogue.problem.asks_for_forward:
            background = _with_other_remedies(bad, cause, moves)
            way = find_way_forward(tester, catalogue, sources, cause, background)
            remedy = replace(remedy, forward=way.moves, cause=replace(cause, setback=way.setback))
        remedies.append(remedy)
    return remedies, fixed if is_verified else None


def _move_to_fix(later: Sequence[LaterRelease], background: Mix) -> Wishes | None:
    """Return the move to the earliest release that passed, unless it drags another package along."""
    passed = [tried for tried in later if tried.verdict is Verdict.PASS]
    if not passed:
        return None
    moves = moves_between(background, passed[0].mix)
    if any(key.name != passed[0].package.name for key in moves):
        return None
    return moves


def _as_changes(moves: Wishes, bad: Mix, *, first: Key) -> tuple[Change, ...]:
    keys = sorted(moves, key=lambda key: key != first)
    return tuple(Change(moves[key], bad.get(key)) for key in keys)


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
