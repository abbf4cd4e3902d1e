"""Goes on from the release to the commit.

The proof is a commit that fails as the release does, and its parent, which passes. So a good guess costs two runs.
The releases' own commits are run only if the search ends beside one, or keeps moving towards one.

If the commit that is found is a merge, the search goes on among the commits that it brought in.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from bisect_deps.model.events import Listener
from bisect_deps.model.packages import Key, Mix, Package
from bisect_deps.model.readings import Reading, Verdict
from bisect_deps.search.answers import Edge
from bisect_deps.search.bisection import LEAST_CONFIDENCE
from bisect_deps.search.boundaries import Boundary
from bisect_deps.search.catalogue import Catalogue
from bisect_deps.search.fitting import fit
from bisect_deps.search.halving import Halving
from bisect_deps.search.history import History, Line
from bisect_deps.search.releases import PATIENCE
from bisect_deps.search.tester import Overturned, Tester

PROBES_BEFORE_THE_ENDS = 3  # that may all fall on one side, before an end is doubted
MOST_UNTESTABLE = 40  # commits in one line. Most cost a build and no run

Build = Callable[[str], Package | None]  # a commit's wheel, or None if it does not build


@dataclass(frozen=True)
class FirstBad:
    """A commit that fails as the release does, where its parent passes."""

    commit: str
    edge: Edge
    is_whole_branch: bool = False  # a merge, whose own commits could not be told apart


@dataclass(frozen=True)
class Unreproduced:
    """One release's commit does not do what its wheel does."""

    commit: str
    reading: Reading | None  # None if it could not be built and installed


@dataclass(frozen=True)
class Undecided:
    """The failure starts after one commit, and at another or before. Those between them could not tell."""

    passing: str
    failing: str
    first_other_failure: str | None = None
    too_noisy: bool = False


CommitAnswer = FirstBad | Unreproduced | Undecided


@dataclass(frozen=True)
class CommitRoute:
    """Each step moves one package to a later commit."""

    line: Line
    mix_of: Callable[[str], Mix | None]

    @property
    def weights(self) -> Sequence[float]:
        return self.line.weights

    def mix_at(self, position: int, so_far: Halving) -> Mix | None:
        return self.mix_of(self.line.commits[position])


@dataclass(frozen=True)
class CommitSearch:
    history: History
    boundary: Boundary
    build: Build
    tester: Tester
    catalogue: Catalogue
    listener: Listener

    def run(self) -> CommitAnswer:
        while True:
            try:
                return self._down_through_merges()
            except Overturned:
                continue  # the runs are kept, so going over the same ground costs nothing

    def _down_through_merges(self) -> CommitAnswer:
        passing, failing = [self.history.good], self.history.bad
        proven: FirstBad | None = None
        while True:
            line = self.history.line(passing, failing)
            halving = Halving(self.tester, CommitRoute(line, self._mix_of), self.boundary.signature)
            answer = self._halve(line, halving)
            if not isinstance(answer, FirstBad):
                return replace(proven, is_whole_branch=True) if proven else answer
            proven, failing = answer, answer.commit
            passing.append(line.commits[halving.low])
            if self.history.suspects(passing, failing) == {failing}:
                return proven

    def _halve(self, line: Line, halving: Halving) -> CommitAnswer:
        while halving.next_positions() and halving.wasted < PATIENCE and len(halving.skipped) < MOST_UNTESTABLE:
            left = self.history.suspects([line.commits[0], line.commits[halving.low]], line.commits[halving.high])
            self.listener.progress(len(left), _runs_expected(halving.weights_left))
            halving.probe(halving.next_positions())
            if halving.probes >= PROBES_BEFORE_THE_ENDS and (unreproduced := self._check_ends(line, halving)):
                return unreproduced
        return self._check_ends(line, halving) or self._conclude(line, halving)

    def _check_ends(self, line: Line, halving: Halving) -> Unreproduced | None:
        """Run an end of the line that no probe has taken the place of. Return it if it does not do as it should."""
        ends = {len(line.weights): Verdict.FAIL, 0: Verdict.PASS}
        for position, expected in ends.items():
            if position not in (halving.low, halving.high):
                continue
            commit = line.commits[position]
            mix = self._mix_of(commit)
            if not mix:
                return Unreproduced(commit, None)
            reading = self.tester.test(mix, self.boundary.signature)
            if reading.compared_with(self.boundary.signature) is not expected:
                return Unreproduced(commit, reading)
            halving.mixes[position] = mix
        return None

    def _conclude(self, line: Line, halving: Halving) -> FirstBad | Undecided:
        passing, failing = line.commits[halving.low], line.commits[halving.high]
        if halving.other_failures:
            return Undecided(passing, failing, line.commits[halving.other_failures[0]])
        if passing not in self.history.parents.get(failing, ()):
            return Undecided(passing, failing)
        decisive = [halving.edge.passing, halving.edge.failing]
        self.tester.settle(decisive, self.boundary.signature, firm=True)
        confidence = self.tester.judge.confidence(decisive)
        if confidence is not None and confidence < LEAST_CONFIDENCE:
            return Undecided(passing, failing, too_noisy=True)
        return FirstBad(failing, halving.edge)

    def _mix_of(self, commit: str) -> Mix | None:
        """Put the commit's wheel in the mix that the release failed in. Only what the commit requires may move."""
        wheel = self.build(commit)
        if not wheel:
            return None
        background = self.boundary.edge.failing
        if self.boundary.key.builds:
            tools = [key for key in background.by_key if key.builds and key.name == wheel.name]
            return background.having(replace(wheel, builds=key.builds) for key in tools)
        return fit(self.catalogue, background, {Key(wheel.name): wheel})


def _runs_expected(weights: Sequence[float]) -> int:
    """Return one run for each bit that is unknown, and one for the other end of the step."""
    total = sum(weights)
    bits = -sum(weight / total * math.log2(weight / total) for weight in weights)
    return round(bits) + 1
