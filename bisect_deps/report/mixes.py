"""Describes a mix in a few words, such as "BAD + lib 1.0"."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from bisect_deps.model.packages import Change, Key, Mix
from bisect_deps.model.sides import Sides
from bisect_deps.report.text import counted

MOST_SPELLED_OUT = 3


def describe_mix(mix: Mix, sides: Sides, start: Mix | None = None, focus: Key | None = None) -> str:
    """Name the side `start`, or else the nearer one, and what sets the mix apart. `focus` is always spelled out."""
    if _starts_from_bad(mix, sides, start):
        text, changes = sides.bad_name, sides.bad.changes_to(mix)
    else:
        text, changes = sides.good_name, sides.good.changes_to(mix)
    if changes:
        text += " + " + _listed(changes, _telling(mix, sides, focus))
    if mix.winners:
        winners = sorted({name for _path, name in mix.winners})
        text += f" with the files of {', '.join(winners)}"
    if mix.wheel_libs != sides.good.wheel_libs:
        text += " with your own library path"
    return text


def _starts_from_bad(mix: Mix, sides: Sides, start: Mix | None) -> bool:
    if start:
        return start == sides.bad
    return len(sides.bad.changes_to(mix)) < len(sides.good.changes_to(mix))


def _telling(mix: Mix, sides: Sides, focus: Key | None) -> set[Key]:
    """Return the focus, or else the packages in which the mix differs from both sides."""
    if focus:
        return {focus}
    unlike_good = {change.key for change in sides.good.changes_to(mix)}
    unlike_bad = {change.key for change in sides.bad.changes_to(mix)}
    return unlike_good & unlike_bad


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
    if package.commit:
        label = package.label
    if not package.url and package.file and change.good and change.good.version == package.version:
        label = package.file
    if package.builds:
        return f"{package.name} {label} (to build {package.builds})"
    return f"{package.name} {label}"
