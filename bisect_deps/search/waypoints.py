"""Halves the instants, or the releases of one package with the dependencies of their day, between the sides."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from bisect_deps.model.packages import Mix, align
from bisect_deps.search.answers import Edge
from bisect_deps.search.halving import Halving
from bisect_deps.search.hunt import Hunt
from bisect_deps.search.problem import Problem
from bisect_deps.search.sources import WaypointSource

# Another failure on the way may be a second cause, which the search over packages handles better.
PATIENCE = 3


@dataclass(frozen=True)
class WaypointRoute:
    """Each step goes to the next waypoint, where everything is resolved afresh."""

    problem: Problem
    source: WaypointSource

    @property
    def weights(self) -> Sequence[float]:
        return [1.0] * (len(self.problem.waypoints) + 1)

    def mix_at(self, position: int, so_far: Halving) -> Mix | None:
        good, bad = self.problem.sides
        resolved = self.source.mix_at(self.problem.waypoints[position - 1], like=bad)
        if not resolved:
            return None
        return align(replace(bad, packages=resolved.packages), [bad, good, *so_far.mixes.values()])


def edge_between_waypoints(hunt: Hunt) -> Edge | None:
    """Return the narrowest edge along the waypoints, if there are any and they lead to the hunt's failing mix."""
    problem = hunt.catalogue.problem
    good, bad = problem.sides
    if not problem.waypoints or hunt.graph.end != bad:
        return None
    route = WaypointRoute(problem, hunt.sources.waypoints)
    halving = Halving(hunt.tester, route, hunt.target, tested={0: good, len(route.weights): bad})
    while len(halving.otherwise) + halving.wasted < PATIENCE and halving.next_positions():
        halving.probe(halving.next_positions())
    return halving.edge
