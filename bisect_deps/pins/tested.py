"""The pins that stand for exactly the releases on which a fix was tested."""

from __future__ import annotations

from bisect_deps.index.releases import Releases
from bisect_deps.model.packages import Change, ChangeKind, Package
from bisect_deps.model.pins import Pin
from bisect_deps.redaction import without_login
from bisect_deps.search.answers import Remedy


def tested_pins(remedy: Remedy, releases: Releases) -> list[Pin]:
    """Return a pin for each of the remedy's moves, the culprit's first. A package that has to go gets none."""
    pins = [_pin_for(move, remedy, releases) for move in remedy.moves if move.good]
    return list(dict.fromkeys(pins))  # a build tool moves once for each build that it serves


def exact_pins(remedy: Remedy, releases: Releases) -> dict[Package, Pin]:
    """Return the pin for exactly each release that the remedy may move to."""
    moves = [*remedy.moves, *remedy.back, *remedy.forward]
    return {move.good: _exact_pin(move, releases) for move in moves if move.good}


def _pin_for(move: Change, remedy: Remedy, releases: Releases) -> Pin:
    package = move.good
    assert package
    if _is_floor(move, remedy):
        return Pin(package.name, f">={package.version}")
    return _exact_pin(move, releases)


def _exact_pin(move: Change, releases: Releases) -> Pin:
    package = move.good
    assert package
    if package.url:
        return Pin(package.name, url=without_login(package.url))
    if move.kind is ChangeKind.REBUILT and (file := releases.file_of(package)):
        return Pin(package.name, url=without_login(file.url))
    return Pin(package.name, f"=={package.version}")


def _is_floor(move: Change, remedy: Remedy) -> bool:
    """Whether the move goes forward to a later release that fixes the fault."""
    assert move.good
    if not remedy.fixed_in or "+" in move.good.version:  # a local version cannot be a bound
        return False
    return move.good.requirement == remedy.fixed_in.requirement
