"""Narrows one package's change down to two neighbouring releases."""

from __future__ import annotations

from collections.abc import Sequence

from bisect_deps.model.packages import Change, Mix, Package
from bisect_deps.model.readings import Signature, Verdict
from bisect_deps.search.answers import Edge
from bisect_deps.search.catalogue import Catalogue
from bisect_deps.search.evidence import weigh_steps
from bisect_deps.search.fitting import Fitting
from bisect_deps.search.lab import Lab
from bisect_deps.search.line import Line, cuts, halvings
from bisect_deps.search.requests import LocateClue, Prefetch, Progress, Steps

PATIENCE = 12  # untestable releases, before the rest are reported as a range


class ReleaseSearch:
    def __init__(self, lab: Lab, catalogue: Catalogue, target: Signature, shown_by: Mix) -> None:
        self.lab, self.catalogue, self.target, self.shown_by = lab, catalogue, target, shown_by
        self._hints: dict[tuple[Package | None, ...], int | None] = {}

    def steps(self, change: Change) -> Steps[tuple[list[Package | None], list[float]]]:
        """The releases from the change's good one to its bad one, and the weight of each step."""
        between = [] if self.catalogue.problem.quick else (yield from self.catalogue.between(change))
        packages = (change.good, *(release.package for release in between), change.bad)
        if between and packages not in self._hints:
            self._hints[packages] = yield LocateClue(self.shown_by, tuple(filter(None, packages)))
        return list(packages), weigh_steps(packages, self._hints.get(packages))

    def first_step(self, change: Change, background: Mix) -> Steps[Edge | None]:
        """If the very first release looks bad, one run on GOOD shows both the package and the release."""
        packages, weights = yield from self.steps(change)
        if len(weights) < 2 or weights[0] <= sum(weights) / 2:
            return None
        mix = yield from Fitting(self.catalogue).fit(background, {change.key: packages[1]})
        if mix and (yield from self.lab.verdict(mix, self.target)) is Verdict.FAIL:
            return Edge(background, mix)
        return None

    def hopefully(self, change: Change, top: Mix, spare: Sequence[Mix], slack: int | None) -> Steps[Edge | None]:
        """Search on the full failing mix, where the last good release's run also verifies the fix.

        That works only if nothing else is wrong with the mix, so the first sign of another failure ends it.
        """
        packages, line = yield from self._line(change, top, sides_only=False)
        if slack is not None:
            line.depth = halvings(len(line.weights)) + max(slack, 0)
        yield from self._narrow(line, packages, patience=1, spare=spare)
        if line.wasted and line.low == 0:
            return None
        if line.low == 0:
            passing = yield from line.mix_at(0)
            if not passing:
                return None
            line.mixes[0] = passing
        if (yield from self.lab.verdict(line.mixes[line.low], self.target, spare=spare)) is not Verdict.PASS:
            return None
        return Edge(line.mixes[line.low], line.mixes[line.high])

    def within(self, edge: Edge, key: str, *, sides_only: bool) -> Steps[Edge]:
        packages, line = yield from self._line(edge.change(key), edge.failing, sides_only)
        line.mixes[0] = edge.passing
        yield from self._narrow(line, packages, PATIENCE, spare=())
        return Edge(line.mixes[line.low], line.mixes[line.high])

    def _line(self, change: Change, failing: Mix, sides_only: bool) -> Steps[tuple[list[Package | None], Line]]:
        packages, weights = yield from self.steps(change)

        def mix_at(position: int) -> Steps[Mix | None]:
            # Next to a pass, keep its neighbours: should this one fail, nothing else will differ.
            background = line.mixes.get(line.low, failing) if position == line.low + 1 else failing
            return (
                yield from Fitting(self.catalogue, sides_only=sides_only).fit(
                    background, {change.key: packages[position]}
                )
            )

        line = Line(self.lab, self.target, weights, mix_at, mixes={len(weights): failing})
        return packages, line

    def _narrow(self, line: Line, packages: list[Package | None], patience: int, spare: Sequence[Mix]) -> Steps[None]:
        while line.wasted < patience and (positions := line.next_positions()):
            weights = line.weights[line.low : line.high]
            heaviest = line.low + weights.index(max(weights))
            # Both ends of a dominant step will be needed. The passing end goes first, since it fixes the background.
            if line.depth is None and max(weights) > sum(weights) / 2 and line.low < heaviest not in line.skipped:
                positions = list(dict.fromkeys([heaviest, *positions]))[: self.lab.jobs]
            yield Progress(1, halvings(len(weights)) + 1)
            halves = (line.low, positions[0]), (positions[0], line.high)
            soon = [packages[start + cut] for start, end in halves for cut in cuts(line.weights[start:end], 1)]
            yield Prefetch(tuple(filter(None, [*(packages[position] for position in positions), *soon])))
            yield from line.probe(positions, spare)
