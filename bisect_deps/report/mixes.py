"""Describes a mix in a few words, such as "BAD + lib 1.0"."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from bisect_deps.model.packages import Change, Key, Mix
from bisect_deps.model.sides import Sides
from bisect_deps.report.text import counted

MOST_SPELLED_OUT = 3


def describe_mix(mix: Mix, sides: Sides, start: Mix | None = None, focus: Key | None = None) -> str:
    """Name the side `start`, or else the nearer one, and what sets the mix apart. `focus` is always spelled out."""
    from_good, from_bad = sides.good.changes_to(mix), sides.bad.changes_to(mix)
    starts_from_bad = start == sides.bad if start else len(from_bad) < len(from_good)
    if starts_from_bad:
        text, changes = sides.bad_name, from_bad
    else:
        text, changes = sides.good_name, from_good
    if changes:
        on_neither_side = {change.key for change in from_good} & {change.key for change in from_bad}
        text += " + " + _listed(changes, telling={focus} if focus else on_neither_side)
    if mix.winners:
        text += f" with the files of {', '.join(sorted({name for _, name in mix.winners}))}"
    if mix.wheel_libs != sides.good.wheel_libs:
        text += " with your own library path"
    return text


def _listed(changes: Sequence[Change], telling: Collection[Key]) -> str:
    """Spell out the changes if they are few, and else the telling ones, with a count of the rest."""
    if len(changes) <= MOST_SPELLED_OUT:
        return ", ".join(map(_spelled, changes))
    spelled = [_spelled(change) for change in changes if change.key in telling][:MOST_SPELLED_OUT]
    if not spelled:
        return counted(len(changes), "change")
    return ", ".join([*spelled, counted(len(changes) - len(spelled), "more change")])


def _spelled(change: Change) -> str:
    package = change.bad
    if not package:
        return f"no {change.either.name}"
    label = package.url or package.version
    if not package.url and package.file and change.good and change.good.version == package.version:
        label = package.file
    if package.builds:
        return f"{package.name} {label} (to build {package.builds})"
    return f"{package.name} {label}"
