"""Judges a number by the two levels that the sides show."""

from __future__ import annotations

import math
import statistics
from dataclasses import dataclass
from functools import lru_cache

from bisect_deps.model.packages import Mix
from bisect_deps.model.readings import FailureKind, Reading, Signature, Threshold, Verdict
from bisect_deps.model.runs import RunLog
from bisect_deps.model.sides import Sides
from bisect_deps.search.judges.plain import PASSED, Judge

MOST_RUNS = 7
# Student's t at 99.9%, two-sided, by the number of runs a side.
CRITICAL_T = {2: 31.6, 3: 8.6, 4: 6.0, 5: 5.0, 6: 4.6, 7: 4.3}
SMALLEST_GAP = 2.5  # between the levels, in standard deviations
LOG_ODDS = 9  # by which a mix's own level must beat the other
NOISE_MARGIN = 1.5  # the noise is estimated from few runs, so it may be larger
LARGEST_NUMBER = 1e150  # beyond it a square overflows, so a value counts as infinite
# Where a side gives NaN or infinity, any number passes.
ANY_NUMBER = Threshold(math.inf, bad_is_higher=True)


@dataclass(frozen=True)
class Levels:
    threshold: Threshold | None = None
    gap: float = 0.0
    noise: float = 0.0
    why_alike: str | None = None

    def is_clear(self, mean: float, runs: int) -> bool:
        """Whether a mean of this many runs belongs to one level beyond doubt."""
        assert self.threshold
        if self.threshold == ANY_NUMBER:
            return True
        margin = abs(mean - self.threshold.value)
        in_middle_third = margin < self.gap / 6
        return not in_middle_third and runs * self.gap * margin >= LOG_ODDS * (NOISE_MARGIN * self.noise) ** 2


class MetricJudge(Judge):
    repeats = True

    def __init__(self, sides: Sides, log: RunLog, threshold: Threshold | None = None) -> None:
        """A threshold that is given takes the place of one that the sides would show."""
        super().__init__(sides, log)
        self._given = threshold

    @property
    def threshold(self) -> Threshold | None:
        return self._levels().threshold

    @property
    def why_alike(self) -> str | None:
        return self._levels().why_alike

    def read(self, reading: Reading) -> Reading:
        reading = super().read(reading)
        if reading.verdict is Verdict.PASS and reading.value is not None:
            return _by_level(reading.value, self.threshold or ANY_NUMBER)
        return reading

    def _decide(self, mix: Mix, usable: list[Reading], *, firm: bool) -> Reading | None:
        values = []
        for reading in usable:
            if reading.value is None:  # it crashed
                return reading
            values.append(reading.value)
        levels = self._levels()
        mean = _mean(values)
        if not levels.threshold:
            # With no levels to be had, to print a number at all is to pass.
            if levels.why_alike:
                return PASSED
            if self._a_side_crashed():
                return _by_level(mean, ANY_NUMBER)
            return None
        if mix in self.sides or not _is_number(mean) or levels.is_clear(mean, len(values)):
            return _by_level(mean, levels.threshold)
        if len(values) >= MOST_RUNS or not levels.noise:
            return Reading.skip(f"the metric is {mean:g}, between the two levels")
        return None

    def _a_side_crashed(self) -> bool:
        return any(reading.value is None for side in self.sides for reading in self.usable(side))

    def _levels(self) -> Levels:
        """Return the first levels that the sides' runs settled, so that no later run can move them."""
        if self._given:
            return Levels(self._given)
        good: list[float] = []
        bad: list[float] = []
        for run in self.log:
            if run.reading.value is None or run.mix not in self.sides:
                continue
            if run.mix == self.sides.good:
                good.append(run.reading.value)
            else:
                bad.append(run.reading.value)
            if levels := _levels_of(tuple(good), tuple(bad)):
                return levels
        return Levels()


@lru_cache(maxsize=64)
def _levels_of(good: tuple[float, ...], bad: tuple[float, ...]) -> Levels | None:
    """Return the levels of these measurements, or None if it takes more of them."""
    if min(len(good), len(bad)) < 2:
        return None
    numbers_on_bad = tuple(filter(_is_number, bad))
    if not numbers_on_bad or not all(map(_is_number, good)):
        return Levels(ANY_NUMBER)
    levels = _levels_of_numbers(good, numbers_on_bad)
    if numbers_on_bad == bad or (levels and levels.threshold):
        return levels
    if len(bad) < MOST_RUNS:
        return None
    # One run that gives a number would then clear a bad mix.
    return Levels(
        why_alike=f"the metric is NaN or infinite in only {len(bad) - len(numbers_on_bad)} of BAD's {len(bad)} runs"
    )


def _levels_of_numbers(good: tuple[float, ...], bad: tuple[float, ...]) -> Levels | None:
    runs = min(len(good), len(bad), MOST_RUNS)
    if runs < 2:
        return None
    on_good, on_bad = statistics.fmean(good), statistics.fmean(bad)
    gap = abs(on_bad - on_good)
    noise = math.sqrt((statistics.variance(good) + statistics.variance(bad)) / 2)
    significant_gap = CRITICAL_T[runs] * math.sqrt(2 / runs)
    if gap > max(SMALLEST_GAP, significant_gap) * noise:
        return Levels(Threshold((on_good + on_bad) / 2, bad_is_higher=on_bad > on_good), gap, noise)
    if runs == MOST_RUNS or not noise:
        return Levels(why_alike=f"the metric is {on_good:g} on GOOD and {on_bad:g} on BAD, with noise of {noise:.2g}")
    return None


def _is_number(value: float) -> bool:
    return abs(value) < LARGEST_NUMBER  # false for NaN too


def _mean(values: list[float]) -> float:
    """Return the mean, or else the first value that is no number."""
    for value in values:
        if not _is_number(value):
            return value
    return statistics.fmean(values)


def _by_level(value: float, threshold: Threshold) -> Reading:
    if not _is_number(value):
        return Reading(Verdict.FAIL, Signature(FailureKind.METRIC, f"the metric is {value:g}"), value=value)
    is_higher = value > threshold.value
    if is_higher != threshold.bad_is_higher:
        return Reading(Verdict.PASS, value=value)
    side = "above" if threshold.bad_is_higher else "below"
    message = f"the metric is {value:g}, {side} the threshold of {threshold.value:g}"
    return Reading(Verdict.FAIL, Signature(FailureKind.METRIC, message), value=value)
