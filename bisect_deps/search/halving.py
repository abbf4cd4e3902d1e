"""The weighted search that groups of changes, releases and instants share."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Protocol

from bisect_deps.model.packages import Mix
from bisect_deps.model.readings import Signature, Verdict
from bisect_deps.search.answers import Edge
from bisect_deps.search.tester import Tester


class Route(Protocol):
    """Something that differs between two mixes, as an ordered list of steps.

    A route of n steps has the positions 0 to n. The canary passes at 0 and fails at n.
    """

    @property
    def weights(self) -> Sequence[float]:
        """For each step, our belief that the canary starts to fail there."""

    def mix_at(self, position: int, so_far: Halving) -> Mix | None:
        """Return the mix at this position, or None if there is none that holds together."""


def halvings(count: int) -> int:
    """Return how many probes plain halving needs to find one of `count` things."""
    return (count - 1).bit_length()


def cuts(
    weights: Sequence[float], count: int, skipped: Collection[int] = (), most_probes: int | None = None
) -> list[int]:
    """Return up to `count` inner positions that together split the weight most evenly.

    With `most_probes`, one probe at a time is sure to finish in that many, whatever the weights say.
    """
    below = [0.0, *accumulate(weights)]  # the weight before each position
    # Next to a position that could not be tested, more of the same are likely: take the heaviest stretch between.
    stretches = [(start, end) for start, end in pairwise([0, *sorted(skipped), len(weights)]) if end - start > 1]
    if not stretches:
        return []
    start, end = max(stretches, key=lambda stretch: below[stretch[1]] - below[stretch[0]])
    free = list(range(start + 1, end))
    if most_probes is not None and count == 1 and not skipped:
        # The probes after this one can halve no more steps than this.
        longest_part = 2 ** max(most_probes - 1, 0)
        safe = [position for position in free if max(position, end - position) <= longest_part]
        free = safe or free
    chosen = []
    for share in range(1, min(count, len(free)) + 1):
        goal = below[start] + (below[end] - below[start]) * share / (count + 1)
        # Rounding makes the earlier position win a tie, whatever the floats' last digits are.
        nearest = min(free, key=lambda position: round(abs(below[position] - goal), 9))
        chosen.append(nearest)
        free.remove(nearest)
    return chosen


class Halving:
    """One search along a route. The failure starts after `low`, and at `high` or before."""

    def __init__(
        self,
        tester: Tester,
        route: Route,
        target: Signature | None,
        *,
        tested: Mapping[int, Mix] | None = None,
        others_pass: bool = False,
        most_probes: int | None = None,
    ) -> None:
        """With `others_pass`, steer past another failure as if it were a pass. Otherwise step around it."""
        self.route = route
        self.low = 0
        self.high = len(route.weights)
        self.mixes = dict(tested or {})
        self.skipped: set[int] = set()
        self.otherwise: set[int] = set()  # those of the skipped that fail in another way
        self.probes = 0
        self.wasted = 0  # probes that cost a run and could not tell
        self.most_probes = most_probes
        self._tester = tester
        self._target = target
        self._others_pass = others_pass

    @property
    def weights_left(self) -> Sequence[float]:
        return self.route.weights[self.low : self.high]

    @property
    def other_failures(self) -> list[int]:
        """The positions between `low` and `high` that fail in another way, in order."""
        return sorted(position for position in self.otherwise if self._is_open(position))

    @property
    def edge(self) -> Edge:
        return Edge(self.mixes[self.low], self.mixes[self.high])

    def next_positions(self) -> list[int]:
        """Return a position for each job, or none when there is nothing left to probe."""
        if self.other_failures:
            return self._around_other_failures()
        probes_left = None
        if self.most_probes is not None:
            probes_left = self.most_probes - self.probes
        return self._cuts_between(self.low, self.high, probes_left)

    def _around_other_failures(self) -> list[int]:
        """Look for where the other failures end, and then for where they begin. What lies among them is left."""
        first, last = self.other_failures[0], self.other_failures[-1]
        if positions := self._cuts_between(last, self.high):
            return positions
        if self._is_open(last - 1) and last - 1 not in self.skipped:  # often it is one botched release
            return [last - 1]
        return self._cuts_between(self.low, first)

    def _cuts_between(self, start: int, end: int, most_probes: int | None = None) -> list[int]:
        skipped = [position - start for position in self.skipped if start < position < end]
        return [start + cut for cut in cuts(self.route.weights[start:end], self._tester.jobs, skipped, most_probes)]

    def probe(self, positions: Sequence[int], spare: Sequence[Mix] = ()) -> None:
        """Test these positions side by side, and move `low` and `high` by their verdicts."""
        batch = {}
        for position in positions:
            mix = self.route.mix_at(position, self)
            if mix:
                self.mixes[position] = batch[position] = mix
            else:
                self.skipped.add(position)

        def is_moot(mix: Mix) -> bool:
            self._learn(batch)
            return not any(self._is_open(position) and mix == batch[position] for position in batch)

        self._tester.settle(list(batch.values()), self._target, spare=spare, is_moot=is_moot)
        self._learn(batch)
        if batch:
            self.probes += 1

    def _is_open(self, position: int) -> bool:
        return self.low < position < self.high

    def _learn(self, batch: Mapping[int, Mix]) -> None:
        """Narrow the range by the verdicts that the batch has so far."""
        for position in sorted(batch):
            verdict = self._tester.known(batch[position], self._target)
            if verdict is None or position in self.skipped or not self._is_open(position):
                continue
            if verdict is Verdict.FAIL:
                self.high = position
            elif verdict is Verdict.PASS or (verdict is Verdict.OTHER_FAILURE and self._others_pass):
                self.low = position
            elif verdict is Verdict.OTHER_FAILURE:
                self.skipped.add(position)
                self.otherwise.add(position)
            else:
                self.skipped.add(position)
                self.wasted += 1
