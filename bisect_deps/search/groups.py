"""Narrows the changes between two mixes down to one lockstep group."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from bisect_deps.model.packages import Mix
from bisect_deps.model.readings import Signature, Verdict
from bisect_deps.search.answers import Edge, Stuck
from bisect_deps.search.catalogue import Catalogue
from bisect_deps.search.graph import Graph, Group
from bisect_deps.search.lab import Lab
from bisect_deps.search.line import Line, halvings
from bisect_deps.search.requests import Progress, Steps

DOMINANT = 0.6
ORDERS = 8  # to try while mixes cannot be tested
PATIENCE = 2  # untestable mixes in one order


@dataclass(frozen=True)
class Span:
    """The failure appears when `groups` are applied on top of `below`."""

    below: frozenset[Group]
    groups: tuple[Group, ...]

    @property
    def above(self) -> frozenset[Group]:
        return self.below.union(self.groups)


class GroupSearch:
    def __init__(self, lab: Lab, catalogue: Catalogue, target: Signature, weights: Mapping[str, float], blind: bool):
        self.lab, self.catalogue, self.target, self.weights, self.blind = lab, catalogue, target, weights, blind
        self.saved_probes = 0  # compared with plain halving

    def weight(self, group: Group) -> float:
        return sum(self.weights.get(key) or 1 / len(self.weights) for key in group)

    def narrow(self, graph: Graph, span: Span, target: Signature | None, *, hasty: bool = False) -> Steps[Span]:
        """Another failure counts as a pass here. If hasty, stop once the span's last group has most of its weight."""
        for attempt in range(ORDERS):
            wishes = sorted(span.groups, key=self.weight, reverse=True)
            if attempt:  # start elsewhere, and every other time go backwards
                turn = len(wishes) * (attempt // 2) // (ORDERS // 2)
                wishes = (wishes[turn:] + wishes[:turn])[:: -1 if attempt % 2 else 1]
            order, below = graph.in_order(wishes), span.below
            line = self._line(graph, below, order, target)
            while line.wasted < PATIENCE and (positions := line.next_positions()):
                if hasty and line.probes and line.share_of_last >= DOMINANT:
                    break
                left = order[line.low : line.high]
                yield Progress(sum(map(len, left)), self._expected_probes(left) + 2)
                suspect = max(left, key=self.weight)
                spare = []
                if len(positions) > 1 and self.weight(suspect) > sum(map(self.weight, left)) / 2:
                    positions, spare = positions[:-1], [graph.mix(set(graph.groups) - graph.needing(suspect))]
                yield from line.probe(positions, spare)
            self.saved_probes = halvings(len(order)) - line.probes
            span = Span(below.union(order[: line.low]), tuple(order[line.low : line.high]))
            if len(span.groups) == 1 or not line.wasted:
                break
        return span

    def _line(self, graph: Graph, below: frozenset[Group], order: list[Group], target: Signature | None) -> Line:
        def mix_at(position: int) -> Steps[Mix | None]:
            yield from ()
            return graph.mix(below.union(order[:position]))

        depth = halvings(len(order)) if self.blind else None
        return Line(self.lab, target, [self.weight(group) for group in order], mix_at, others_pass=True, depth=depth)

    def _expected_probes(self, groups: list[Group]) -> int:
        weights = list(map(self.weight, groups))
        return max(1, halvings(round(sum(weights) / max(weights))))

    def isolate(self, edge: Edge) -> Steps[Edge]:
        """Two mixes within the edge that are one group apart, one passing and one with the target failure."""
        glued: list[frozenset[str]] = []
        while True:
            graph = yield from self.catalogue.graph(edge.passing, edge.failing, glued)
            span = yield from self.narrow(graph, Span(frozenset(), tuple(graph.groups)), self.target)
            found = Edge(graph.mix(span.below), graph.mix(span.above))
            if len(span.groups) > 1:
                raise Stuck("no mix that separates the suspects could be tested", found.changes)
            group = span.groups[0]
            if any(keys <= set(group) for keys in glued):
                names = ",".join(group)
                raise Stuck(
                    "the suspects fail in another way when taken apart, so none can be tested alone; if they must "
                    f"move as one, say so with --together {names}; if the two failures are the same, use --expect",
                    found.changes,
                )
            if self.lab.known(found.passing, self.target) is Verdict.PASS:
                return (yield from self.confirm(found))
            # Another failure ends where ours begins. Ours may be there without it, or it may be hiding ours.
            alone = graph.mix(graph.needed_by(group))
            if alone != edge.failing and (yield from self.lab.verdict(alone, self.target)) is Verdict.FAIL:
                edge = Edge(edge.passing, alone)
                continue
            other = yield from self.narrow(graph, Span(frozenset(), tuple(sorted(span.below))), None)
            if self.lab.known(graph.mix(other.above), self.target) is Verdict.FAIL:
                edge = Edge(edge.passing, graph.mix(other.above))
            else:  # keep together the change that starts the other failure and the one that ends it
                glued.append(frozenset(key for each in (group, *other.groups) for key in each))

    def confirm(self, edge: Edge) -> Steps[Edge]:
        yield from self.lab.settle([edge.passing, edge.failing], firm=True)
        return edge
