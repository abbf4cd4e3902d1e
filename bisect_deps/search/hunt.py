"""One failure to explain, and what every step of explaining it works with."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from bisect_deps.model.clues import Clue
from bisect_deps.model.packages import Change, Key, Mix
from bisect_deps.model.readings import Signature, Verdict
from bisect_deps.search.answers import Edge
from bisect_deps.search.catalogue import Catalogue
from bisect_deps.search.graph import Graph
from bisect_deps.search.sources import Sources
from bisect_deps.search.tester import Tester
from bisect_deps.search.weights import Suspicion

if TYPE_CHECKING:
    from bisect_deps.search.releases import ReleaseRoute

_CLEARED = Clue("an earlier run speaks against it", factor=0.02)


@dataclass(frozen=True)
class Hunt:
    target: Signature
    graph: Graph  # from GOOD to the mix that fails with the target
    suspicion: Suspicion
    tester: Tester
    catalogue: Catalogue
    sources: Sources
    route: ReleaseRoute | None = None  # of the favourite, where it was laid out from a reported failure
    guessed: Edge | None = None  # an edge that was found before GOOD ran

    @classmethod
    def of(cls, failing: Mix, target: Signature, tester: Tester, catalogue: Catalogue, sources: Sources) -> Hunt:
        """Start from a mix that fails with the target: BAD, with the causes found so far reverted."""
        sides = catalogue.problem.sides
        graph = catalogue.graph(sides.good, failing)
        changes = list(graph.changes.values())
        clues = sources.evidence.clues(sides, failing, target, changes)
        if not tester.judge.repeats:
            cleared = _cleared_by_earlier_runs(tester, target, changes)
            clues = {**clues, **{key: {*clues.get(key, ()), _CLEARED} for key in cleared}}
        return cls(target, graph, Suspicion(changes, clues), tester, catalogue, sources)

    def lead_first(self, keys: Iterable[Key], edge: Edge | None = None) -> list[Key]:
        """Rank changes that no mix separates: what the failure points at, or else the topmost that was imported."""
        edge = edge or Edge(self.graph.start, self.graph.end)
        changes = {key: edge.change(key) for key in keys}
        needed_by_another: set[Key] = set()
        for change in changes.values():
            for package in change.good, change.bad:
                if package:
                    needed_by_another.update(need.key for need in self.catalogue.needs(package))

        def rank(key: Key) -> tuple[float, bool, bool, bool]:
            pointed_at = self.suspicion.weight([key]) if self.suspicion.is_named(key) else 0.0
            on_both_sides = bool(changes[key].good and changes[key].bad)
            return pointed_at, not self.suspicion.is_unused(key), on_both_sides, key not in needed_by_another

        return sorted(changes, key=rank, reverse=True)


def _cleared_by_earlier_runs(tester: Tester, target: Signature, changes: Sequence[Change]) -> set[Key]:
    """Return the changes that a mix has passed with, or failed in this way without."""
    cleared: set[Key] = set()
    for mix in tester.judge.log.all_mixes:
        verdict = tester.known(mix, target)
        if verdict is Verdict.PASS:
            cleared.update(change.key for change in changes if mix.get(change.key) == change.bad)
        elif verdict is Verdict.FAIL:
            cleared.update(change.key for change in changes if mix.get(change.key) == change.good)
    return cleared
