"""Halves one package's releases."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from bisect_deps.model.packages import Change, Key, Mix, Package
from bisect_deps.search.answers import Edge
from bisect_deps.search.catalogue import Catalogue
from bisect_deps.search.fitting import fit
from bisect_deps.search.halving import Halving, cuts, halvings
from bisect_deps.search.hunt import Hunt
from bisect_deps.search.weights import weigh_steps

PATIENCE = 12  # untestable releases, before the rest are reported as a range


@dataclass(frozen=True)
class ReleaseRoute:
    """Each step moves one package to its next release, fitted among its neighbours."""

    catalogue: Catalogue
    key: Key
    releases: Sequence[Package | None]  # None: absent
    weights: Sequence[float]
    failing: Mix  # the mix at the last position
    sides_only: bool
    least_moves: bool = False

    @classmethod
    def of(cls, hunt: Hunt, change: Change, failing: Mix, *, sides_only: bool = False) -> ReleaseRoute:
        """Lay out the releases from the change's good one to its bad one. A quick search has only those two."""
        between = []
        if not hunt.catalogue.problem.quick:
            between = hunt.catalogue.between(change)
        releases = [change.good, *(release.package for release in between), change.bad]
        hint = None
        if between:
            present = [package for package in releases if package]
            hint = hunt.sources.evidence.first_bad_looking(hunt.graph.end, hunt.target, present)
        return cls(hunt.catalogue, change.key, releases, weigh_steps(releases, hint), failing, sides_only)

    def mix_at(self, position: int, so_far: Halving) -> Mix | None:
        background = self.failing
        if position == so_far.low + 1:
            # Next to a pass, keep its neighbours: should this one fail, nothing else will differ.
            background = so_far.mixes.get(so_far.low, self.failing)
        wishes = {self.key: self.releases[position]}
        return fit(self.catalogue, background, wishes, sides_only=self.sides_only, least_moves=self.least_moves)


def halve_releases(hunt: Hunt, edge: Edge, key: Key, *, sides_only: bool = False) -> Halving:
    """Halve one package's releases along the edge, starting from the runs that there are."""
    route = ReleaseRoute.of(hunt, edge.change(key), edge.failing, sides_only=sides_only)
    halving = Halving(hunt.tester, route, hunt.target, tested={0: edge.passing, len(route.weights): edge.failing})
    learn_from_earlier_runs(hunt, route, halving)
    narrow_releases(hunt, route, halving)
    return halving


def learn_from_earlier_runs(hunt: Hunt, route: ReleaseRoute, halving: Halving) -> None:
    tried = {mix.get(route.key) for mix in hunt.tester.judge.log.all_mixes}
    for position, release in enumerate(route.releases):
        if release in tried and halving.low < position < halving.high:
            mix = route.mix_at(position, halving)
            if mix and hunt.tester.known(mix, hunt.target):
                halving.probe([position])


def _is_out_of_patience(halving: Halving) -> bool:
    return halving.wasted >= PATIENCE


def narrow_releases(
    hunt: Hunt,
    route: ReleaseRoute,
    halving: Halving,
    stop_when: Callable[[Halving], bool] = _is_out_of_patience,
    spare: Sequence[Mix] = (),
) -> None:
    """Probe until there is nothing left to learn."""
    while not stop_when(halving) and halving.next_positions():
        positions = _positions_to_probe(halving, hunt.tester.jobs)
        hunt.sources.listener.progress(1, halvings(len(halving.weights_left)) + 1)
        soon = [route.releases[position] for position in [*positions, *_positions_after(positions[0], halving)]]
        hunt.sources.verdicts.expect([package for package in soon if package])
        halving.probe(positions, spare)


def _positions_to_probe(halving: Halving, jobs: int) -> list[int]:
    """Return the even cuts, led by the start of a step that is likelier than all the others.

    Both ends of such a step will be needed. The passing end goes first, since it fixes the background.
    """
    positions = halving.next_positions()
    weights = halving.weights_left
    start = halving.low + weights.index(max(weights))
    is_dominant = max(weights) > sum(weights) / 2
    is_untried = start > halving.low and start not in halving.skipped
    if is_dominant and is_untried and halving.most_probes is None and not halving.other_failures:
        return list(dict.fromkeys([start, *positions]))[:jobs]
    return positions


def _positions_after(position: int, halving: Halving) -> list[int]:
    """Return the position that would be probed next if this one fails, and the one if it passes."""
    found = []
    for start, end in (halving.low, position), (position, halving.high):
        found += [start + cut for cut in cuts(halving.route.weights[start:end], 1)]
    return found
