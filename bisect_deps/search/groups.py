"""Halves the lockstep groups between two mixes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from bisect_deps.model.packages import Mix
from bisect_deps.model.readings import Signature
from bisect_deps.search.graph import Graph, Group
from bisect_deps.search.halving import Halving, halvings
from bisect_deps.search.hunt import Hunt

STARTING_POINTS = 4  # in the order of the groups, to try while mixes cannot be tested
PATIENCE = 2  # untestable mixes in one order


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
    for start, backwards in _orders_to_try():
        heaviest_first = sorted(span.groups, key=hunt.suspicion.weight, reverse=True)
        turn = len(heaviest_first) * start // STARTING_POINTS
        wishes = heaviest_first[turn:] + heaviest_first[:turn]
        if backwards:
            wishes.reverse()
        order = graph.in_order(wishes)
        route = GroupRoute(graph, span.below, order, [hunt.suspicion.weight(group) for group in order])
        most_probes = halvings(len(order)) if hunt.suspicion.is_blind else None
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


def _orders_to_try() -> Iterator[tuple[int, bool]]:
    for start in range(STARTING_POINTS):
        yield start, False
        yield start, True


def _probe(hunt: Hunt, route: GroupRoute, halving: Halving) -> None:
    groups = route.order[halving.low : halving.high]
    weights = halving.weights_left
    serious_suspects = round(sum(weights) / max(weights))
    hunt.sources.listener.progress(sum(map(len, groups)), max(1, halvings(serious_suspects)) + 2)
    positions = halving.next_positions()
    if len(positions) > 1 and max(weights) > sum(weights) / 2:
        # One group is likelier than all the others, so one job tries the mix that would verify its fix.
        favourite = max(groups, key=hunt.suspicion.weight)
        halving.probe(positions[:-1], spare=[route.graph.mix_without(favourite)])
    else:
        halving.probe(positions)
