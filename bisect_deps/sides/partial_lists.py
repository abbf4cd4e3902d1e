"""Supplies what the packages of a partial list require, so that trials can import them."""

from __future__ import annotations

from collections.abc import Callable
from datetime import datetime

from bisect_deps.index.resolving import Unresolvable, Wanted
from bisect_deps.model.packages import Mix, Need, Package
from bisect_deps.model.sides import Sides
from bisect_deps.model.snapshots import Snapshot
from bisect_deps.sides.completing import Completer


def with_unlisted_needs(
    sides: Sides, good: Snapshot, bad: Snapshot, completer: Completer, date_of: Callable[[Snapshot], datetime | None]
) -> Sides:
    """Complete each partial side. The versions are guesses, so the sides share one wherever both allow it."""
    old, new = sides.good, sides.bad
    if good.is_partial:
        old = _completed(old, good, new, completer, date_of(good))
    if bad.is_partial:
        new = _completed(new, bad, old, completer, date_of(bad))
    if bad.is_partial:
        new = new.having(package for package in old.installed if not new.get(package.key))
    if good.is_partial:
        old = old.having(package for package in new.installed if not old.get(package.key))
    return Sides(old, new)


def _completed(mix: Mix, side: Snapshot, other: Mix, completer: Completer, then: datetime | None) -> Mix:
    resolver = completer.resolver
    known = {package.name for package in side.packages} | completer.store.base.packages.keys()
    seen: set[Need] = set()
    guessed: dict[str, Package] = {}
    while new := {need for need in completer.unmet(mix) if need.name not in known} - seen:
        seen |= new
        wanted = {need.name for need in new}
        needs = [need for need in seen if need.name in wanted]  # a guess is made again if a later one rules it out
        lacking = [need for need in needs if not need.is_met_by(other.get(need.key))]
        try:
            source = other.having(_resolved(lacking, needs, completer, then))
        except Unresolvable:
            names = ", ".join(sorted({need.name for need in lacking}))
            resolver.listener.warning(
                f"the packages of {side.source} require {names}, which could not be resolved; "
                "trials may lack them, so give `pip freeze --all` output if you can"
            )
            break
        chosen = [package for key in {need.key for need in needs} if (package := source.get(key))]
        guessed.update((package.name, package) for package in chosen)
        mix = mix.having(chosen)
    if guessed:
        pins = ", ".join(sorted(package.requirement for package in guessed.values()))
        resolver.listener.note(f"{side.source} does not show all that its packages require; these are guesses: {pins}")
    return mix


def _resolved(lacking: list[Need], needs: list[Need], completer: Completer, then: datetime | None) -> list[Package]:
    """Return a release of that time for each lacking package, which meets all that is needed of it."""
    names = {need.name for need in lacking}
    if not names:
        return []
    lines = tuple(sorted(need.name + need.specifier for need in needs if need.name in names))
    resolved = completer.resolver.resolve(Wanted(lines=lines), then)
    return [package for package in resolved.packages if package.name in names]
