"""Halves the lockstep groups between two mixes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from bisect_deps.model.packages import Mix
from bisect_deps.model.readings import Signature
from bisect_deps.search.graph import Graph, Group
from bisect_deps.search.halving import Halving, halvings
from bisect_deps.search.hunt import Hunt

STARTING_POINTS = 4  # in the order of the groups, to try while mixes cannot be tested
PATIENCE = 2  # untestable mixes in one order
PROOF_RUNS = 2  # GOOD with the culprit, and BAD without it


@dataclass(frozen=True)
class Span:
    """The failure appears when `groups` are applied on top of `below`."""

    below: frozenset[Group]
    groups: tuple[Group, ...]
    probes_saved: int = 0  # in coming to this span, compared with plain halving

    @property
    def above(self) -> frozenset[Group]:
        return self.below.union(self.groups)


@dataclass(frozen=True)
class GroupRoute:
    """Each step applies one more group. A group comes after all that it needs, so every position holds together."""

    graph: Graph
    below: frozenset[Group]
    order: Sequence[Group]
    weights: Sequence[float]

    def mix_at(self, position: int, so_far: Halving) -> Mix:
        return self.graph.mix(self.below.union(self.order[:position]))


def narrow_groups(
    hunt: Hunt,
    graph: Graph,
    span: Span,
    target: Signature | None,
    stop_when: Callable[[Halving], bool] = lambda halving: False,
) -> Span:
    """Narrow the span to one group, or as far as its mixes can be tested. Another failure counts as a pass here."""
    for attempt in range(2 * STARTING_POINTS):
        heaviest_first = sorted(span.groups, key=hunt.suspicion.weight, reverse=True)
        order = graph.in_order(_reordered(heaviest_first, attempt))
        route = GroupRoute(graph, span.below, order, [hunt.suspicion.weight(group) for group in order])
        most_probes = None
        if hunt.suspicion.is_blind:  # without clues, the weights must not cost more than plain halving
            most_probes = halvings(len(order))
        halving = Halving(hunt.tester, route, target, others_pass=True, most_probes=most_probes)
        while halving.wasted < PATIENCE and halving.next_positions() and not stop_when(halving):
            _probe(hunt, route, halving)
        span = Span(
            span.below.union(order[: halving.low]),
            tuple(order[halving.low : halving.high]),
            probes_saved=halvings(len(order)) - halving.probes,
        )
        if len(span.groups) == 1 or not halving.wasted:
            break
    return span


def _reordered(groups: list[Group], attempt: int) -> list[Group]:
    """Return another order for each attempt: from each starting point in turn, first forwards and then backwards."""
    starting_point = attempt // 2
    first = len(groups) * starting_point // STARTING_POINTS
    rotated = groups[first:] + groups[:first]
    if attempt % 2 == 1:
        rotated.reverse()
    return rotated


def _probe(hunt: Hunt, route: GroupRoute, halving: Halving) -> None:
    groups = route.order[halving.low : halving.high]
    weights = halving.weights_left
    serious_suspects = round(sum(weights) / max(weights))
    runs_left = max(1, halvings(serious_suspects)) + PROOF_RUNS
    hunt.sources.listener.progress(sum(len(group) for group in groups), runs_left)
    positions = halving.next_positions()
    if len(positions) > 1 and max(weights) > sum(weights) / 2:
        # One group is likelier than all the others, so one job tries the mix that would verify its fix.
        favourite = max(groups, key=hunt.suspicion.weight)
        halving.probe(positions[:-1], spare=[route.graph.mix_without(favourite)])
    else:
        halving.probe(positions)
