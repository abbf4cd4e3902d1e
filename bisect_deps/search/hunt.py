"""Finds the cause of one failure in one mix, with the partners that it needs."""

from __future__ import annotations

from dataclasses import replace

from bisect_deps.model.packages import Mix, align
from bisect_deps.model.readings import Signature, Verdict
from bisect_deps.search.answers import CONTRADICTION, Cause, Edge, Stuck
from bisect_deps.search.catalogue import Catalogue
from bisect_deps.search.evidence import Clues, is_blind, weigh_changes
from bisect_deps.search.graph import Graph, Group
from bisect_deps.search.groups import GroupSearch, Span
from bisect_deps.search.lab import Lab
from bisect_deps.search.line import Line
from bisect_deps.search.releases import PATIENCE, ReleaseSearch
from bisect_deps.search.requests import GatherClues, Progress, Resolve, Steps


def hunt(lab: Lab, catalogue: Catalogue, top: Mix, target: Signature) -> Steps[list[Cause]]:
    """`top` is BAD with the causes found so far reverted, and fails with `target`."""
    graph = yield from catalogue.graph(catalogue.problem.good, top)
    clues: Clues = yield GatherClues(top, tuple(graph.changes.values()))
    return (yield from _Hunt(lab, catalogue, graph, target, clues).causes())


class _Hunt:
    def __init__(self, lab: Lab, catalogue: Catalogue, graph: Graph, target: Signature, clues: Clues) -> None:
        self.lab, self.catalogue, self.graph, self.target, self.clues = lab, catalogue, graph, target, clues
        self.good, self.top = graph.start, graph.end
        changes = list(graph.changes.values())
        self.groups = GroupSearch(lab, catalogue, target, weigh_changes(changes, clues), is_blind(changes, clues))
        self.releases = ReleaseSearch(lab, catalogue, target, self.top)
        self.failing = frozenset(graph.groups)  # the smallest set of changes seen to fail

    def causes(self) -> Steps[list[Cause]]:
        edge = (yield from self._along_waypoints()) or (yield from self._opening())
        causes = [(yield from self._refine(edge or (yield from self._edge_above(frozenset()))))]
        yield Progress(1, 2)
        applied = self._needed_by(causes[0])
        alone = causes[0].edge.failing if causes[0].edge.passing == self.good else self.graph.mix(applied)
        while (verdict := (yield from self._prove(alone, causes))) is Verdict.PASS:
            if len(causes) > 1:
                yield from self.lab.doubt_lone_sides()
            partner = yield from self._refine((yield from self._edge_above(applied)))
            if self._needed_by(partner) <= applied:
                raise Stuck(CONTRADICTION, self.graph.changes_in(self.failing))
            causes.append(partner)
            applied |= self._needed_by(partner)
            alone = self.graph.mix(applied)
        return [
            replace(
                cause,
                alone=alone if verdict is Verdict.FAIL else None,
                partners=tuple(other.key for other in causes if other is not cause),
            )
            for cause in causes
        ]

    def _prove(self, alone: Mix, causes: list[Cause]) -> Steps[Verdict | None]:
        reverted = self.graph.needing(self.graph.group_of[causes[0].key])
        spare = [self.graph.mix(set(self.graph.groups) - reverted)]
        one_step = causes[0].change.good == self.good.get(causes[0].key)
        return (yield from self.lab.verdict(alone, self.target, spare=spare if one_step else ()))

    def _needed_by(self, cause: Cause) -> frozenset[Group]:
        return self.graph.needed_by(self.graph.group_of[cause.key])

    def _along_waypoints(self) -> Steps[Edge | None]:
        problem = self.catalogue.problem
        if not problem.waypoints or self.top != problem.bad:
            return None

        def mix_at(position: int) -> Steps[Mix | None]:
            mix: Mix | None = yield Resolve(problem.waypoints[position - 1])
            return mix and align(replace(self.top, packages=mix.packages), [self.top, self.good, *line.mixes.values()])

        steps = len(problem.waypoints) + 1
        line = Line(self.lab, self.target, [1.0] * steps, mix_at, mixes={0: self.good, steps: self.top})
        # Another failure on the way may be a second cause, which the search over packages handles better.
        yield from line.narrow(PATIENCE // 4)
        return Edge(line.mixes[line.low], line.mixes[line.high])

    def _opening(self) -> Steps[Edge | None]:
        favourite = max(self.graph.groups, key=self.groups.weight)
        if self.groups.blind or self.groups.weight(favourite) < 0.6 or len(self.graph.needed_by(favourite)) > 1:
            return None
        return (yield from self.releases.first_step(self.graph.changes[self._ranked(favourite)[0]], self.good))

    def _edge_above(self, applied: frozenset[Group]) -> Steps[Edge]:
        """An edge across one more group than those already applied, which pass."""
        whole = Span(applied, tuple(sorted(self.failing - applied)))
        if not whole.groups:
            raise Stuck(CONTRADICTION, self.graph.changes_in(applied))
        span = yield from self.groups.narrow(self.graph, whole, self.target, hasty=True)
        group = max(span.groups, key=self.groups.weight)
        change = self.graph.changes[self._ranked(group)[0]]
        exact = len(span.groups) == 1 and self.lab.known(self.graph.mix(span.below), self.target) is Verdict.PASS
        if exact:
            yield from self.groups.confirm(Edge(self.graph.mix(span.below), self.graph.mix(span.above)))
        self.failing = span.above
        if not exact or len((yield from self.releases.steps(change))[1]) > 1:
            spare = [self.graph.mix(applied | self.graph.needed_by(group))]
            slack = self.groups.saved_probes if self.groups.blind else None
            if edge := (yield from self.releases.hopefully(change, self.top, spare, slack)):
                return edge
        return Edge(self.graph.mix(span.below if exact else applied), self.graph.mix(span.above))

    def _refine(self, edge: Edge) -> Steps[Cause]:
        """Search the edge's difference again, until neither a group nor a release can be split off."""
        seen: set[Edge] = set()
        while edge not in seen:
            edge = yield from self.groups.isolate(edge)
            seen.add(edge)
            ranked = self._ranked(tuple(change.key for change in edge.changes), edge)
            for key in ranked:
                closer = yield from self.releases.within(edge, key, sides_only=key != ranked[0])
                if closer != edge:
                    edge = closer
                    break
        known = [
            key for key in self._ranked(tuple(each.key for each in edge.changes), edge) if key in self.graph.changes
        ]
        if not known:
            names = ", ".join(change.key for change in edge.changes)
            reason = f"between the sides the failure comes with {names}, which is the same on both sides"
            raise Stuck(reason, self.graph.changes_in(self.failing))
        untested = yield from self.catalogue.between(edge.change(known[0]))
        return Cause(known[0], edge, self.target, tuple(untested), named=self._is_named(known[0]))

    def _is_named(self, key: str) -> bool:
        return any(clue.points_at_package for clue in self.clues.get(key, ()))

    def _ranked(self, group: Group, edge: Edge | None = None) -> list[str]:
        """The lead first: what the failure points at; failing that, the topmost member that was imported."""
        edge = edge or Edge(self.good, self.top)
        members = [package for key in group for package in (edge.passing.get(key), edge.failing.get(key)) if package]
        needed = {need.name for package in members for need in self.catalogue.needs.get(package) or ()}

        def rank(key: str) -> tuple[float, bool, bool, bool]:
            change = edge.change(key)
            pointed = self.groups.weight((key,)) if self._is_named(key) else 0.0
            loaded = not any(clue.means_unused for clue in self.clues.get(key, ()))
            return pointed, loaded, bool(change.good and change.bad), key not in needed

        return sorted(group, key=rank, reverse=True)
