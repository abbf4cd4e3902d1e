"""Finds the new release that made a resolver go back to an old one. It takes no run."""

from __future__ import annotations

from bisect import bisect_left

from bisect_deps.model.packages import Change, ChangeKind, Need, Package
from bisect_deps.search.answers import Cause, Forcing
from bisect_deps.search.catalogue import Catalogue


def forcing_of(catalogue: Catalogue, cause: Cause) -> Forcing | None:
    """For a downgrade, return the first new release that cannot be installed with what GOOD had of its group."""
    sides = catalogue.problem.sides
    if sides.change(cause.key).kind is not ChangeKind.DOWNGRADED:
        return None
    downgrades = [change for change in sides.changes if change.kind is ChangeKind.DOWNGRADED]
    newer = [change for change in sides.changes if change.kind in (ChangeKind.UPGRADED, ChangeKind.ADDED)]
    for downgrade in sorted(downgrades, key=lambda change: change.key != cause.key):
        if downgrade.key.name not in cause.names:
            continue
        assert downgrade.good
        for change in newer:
            if forcing := _first_to_force(catalogue, change, downgrade.good):
                return forcing
    return None


def _first_to_force(catalogue: Catalogue, change: Change, given_up: Package) -> Forcing | None:
    assert change.bad
    if not _forcing(catalogue, change.bad, given_up):
        return None
    releases = [*(release.package for release in catalogue.between(change)), change.bad]
    first = bisect_left(releases, True, key=lambda release: _forcing(catalogue, release, given_up) is not None)
    return _forcing(catalogue, releases[first], given_up)


def _forcing(catalogue: Catalogue, release: Package, given_up: Package) -> Forcing | None:
    """Return the requirement, of either package, that keeps the two apart."""
    for requirer, other in (given_up, release), (release, given_up):
        if need := _unmet_need(catalogue, requirer, other):
            return Forcing(release, given_up, requirer, need)
    return None


def _unmet_need(catalogue: Catalogue, requirer: Package, other: Package) -> Need | None:
    catalogue.learn([requirer])
    for need in catalogue.binding_needs(requirer):
        if need.key == other.key and not need.is_met_by(other):
            return need
    return None
