"""The weighted search that packages, releases and instants share.

A line has positions 0 to n. The canary passes at 0 and fails at n, and `weights[i]` is our belief that it starts to
fail on the step from position i to i + 1.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Generator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from typing import Any

from bisect_deps.model.packages import Mix
from bisect_deps.model.readings import Signature, Verdict
from bisect_deps.search.lab import Lab
from bisect_deps.search.requests import Request, Steps


def halvings(count: int) -> int:
    return (count - 1).bit_length()


def cuts(weights: Sequence[float], count: int, skipped: Collection[int] = (), depth: int | None = None) -> list[int]:
    """Up to `count` inner positions that together split the weight most evenly.

    With `depth`, one probe at a time is sure to finish in that many probes, whatever the weights say.
    """
    below = [0.0, *accumulate(weights)]
    # Next to a position that could not be tested, more of the same are likely: take the heaviest stretch between.
    stretches = [(start, end) for start, end in pairwise([0, *sorted(skipped), len(weights)]) if end - start > 1]
    if not stretches:
        return []
    start, end = max(stretches, key=lambda stretch: below[stretch[1]] - below[stretch[0]])
    free = list(range(start + 1, end))
    if depth is not None and not skipped:
        most = (count + 1) ** max(depth - 1, 0)
        free = [position for position in free if count > 1 or max(position, end - position) <= most] or free
    chosen: list[int] = []
    for share in range(1, min(count, len(free)) + 1):
        goal = below[start] + (below[end] - below[start]) * share / (count + 1)
        chosen.append(min(free, key=lambda position: round(abs(below[position] - goal), 9)))
        free.remove(chosen[-1])
    return chosen


@dataclass
class Line:
    lab: Lab
    target: Signature | None
    weights: Sequence[float]
    mix_at: Callable[[int], Generator[Request, Any, Mix | None]]
    others_pass: bool = False  # steer past another failure as if it were a pass; otherwise step around it
    depth: int | None = None
    low: int = 0
    high: int = field(init=False)
    mixes: dict[int, Mix] = field(default_factory=dict)
    skipped: set[int] = field(default_factory=set)
    wasted: int = 0  # probes that cost a run and told nothing
    probes: int = 0

    def __post_init__(self) -> None:
        self.high = len(self.weights)

    @property
    def share_of_last(self) -> float:
        return self.weights[self.high - 1] / sum(self.weights[self.low : self.high])

    def next_positions(self) -> list[int]:
        skipped = [position - self.low for position in self.skipped if self.low < position < self.high]
        depth = None if self.depth is None else self.depth - self.probes
        return [self.low + cut for cut in cuts(self.weights[self.low : self.high], self.lab.jobs, skipped, depth)]

    def probe(self, positions: Sequence[int], spare: Sequence[Mix] = ()) -> Steps[None]:
        for position in positions:
            if mix := (yield from self.mix_at(position)):
                self.mixes[position] = mix
            else:
                self.skipped.add(position)
        batch = {position: self.mixes[position] for position in positions if position not in self.skipped}

        def moot(mix: Mix) -> bool:
            self._learn(batch)
            return not any(self.low < position < self.high and mix == batch[position] for position in batch)

        yield from self.lab.settle(list(batch.values()), spare=spare, moot=moot)
        self._learn(batch)
        self.probes += bool(batch)

    def _learn(self, batch: dict[int, Mix]) -> None:
        for position, mix in sorted(batch.items()):
            verdict = self.lab.known(mix, self.target)
            if verdict is None or position in self.skipped or not self.low < position < self.high:
                continue
            if verdict is Verdict.FAIL:
                self.high = position
            elif verdict is Verdict.PASS or (verdict is Verdict.OTHER_FAILURE and self.others_pass):
                self.low = position
            else:
                self.skipped.add(position)
                self.wasted += 1

    def narrow(self, patience: int) -> Steps[None]:
        """Probe until the ends are neighbours, or `patience` probes have told nothing."""
        while self.wasted < patience and (positions := self.next_positions()):
            yield from self.probe(positions)
