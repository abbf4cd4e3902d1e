"""From a mix's runs to its verdict.

`Judge` believes the first run that can tell. `MetricJudge` compares numbers with the levels of the two sides.
`NoisyJudge` lets good and bad mixes each fail at an unknown rate. With a Beta(a, b) belief about a rate, f failures
and p passes have the likelihood B(a + f, b + p) / B(a, b). The beliefs come from all the other mixes judged so far,
and a mix is run until one likelihood outweighs the other.
"""

from __future__ import annotations

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace

from bisect_deps.model.packages import Mix
from bisect_deps.model.readings import FailureKind, Reading, Signature, Threshold, Verdict

ATTEMPTS = 3  # of a run that the machine spoiled
PASSED = Reading(Verdict.PASS)


class Revised(Exception):
    """More runs overturned a verdict that the search had already used."""


def _cannot_tell(why: str) -> Reading:
    return Reading.skip(why)


class Judge:
    repeats = False

    def __init__(self) -> None:
        self.runs: defaultdict[Mix, list[Reading]] = defaultdict(list)
        self.good: Mix | None = None
        self.bad: Mix | None = None
        self.alike: str | None = None  # why the sides cannot be told apart
        self.threshold: Threshold | None = None

    def record(self, mix: Mix, reading: Reading) -> None:
        self.runs[mix].append(reading)

    def read(self, reading: Reading) -> Reading:
        """One run, in the light of what the sides have shown."""
        if reading.survivors and reading.verdict is Verdict.PASS and self.good:
            usual: Counter[str] = Counter()
            for run in self.runs.get(self.good, ()):
                usual |= Counter(run.survivors)
            if leaked := sorted(Counter(reading.survivors) - usual):
                message = f"processes left running: {', '.join(leaked)}"
                return replace(reading, verdict=Verdict.FAIL, signature=Signature(FailureKind.LEAK, message, message))
        if reading.machine_fault and not self._is_bads_own(reading):
            return replace(reading, verdict=Verdict.SKIP, retry=True)
        return reading

    def _is_bads_own(self, fault: Reading) -> bool:
        on_bad = self.runs.get(self.bad, []) if self.bad else []
        keys = [run.signature if run.signature else None for run in on_bad if not run.retry]
        return bool(fault.signature) and len(keys) >= 2 and set(keys) == {fault.signature and fault.signature}

    def verdict(self, mix: Mix, firm: bool = False) -> Reading | None:
        """None until there are enough runs. A firm verdict is one that an answer may rest on."""
        runs = [self.read(run) for run in self.runs.get(mix, [])]
        usable = [run for run in runs if run.verdict is not Verdict.SKIP]
        decided = self._decide(mix, usable, firm) if usable else None
        if decided or not runs:
            return decided
        spoiled = len(runs) - len(usable)
        gave_up = spoiled >= ATTEMPTS + len(usable) or not (usable or runs[-1].retry)
        return next(run for run in reversed(runs) if run.verdict is Verdict.SKIP) if gave_up else None

    def _decide(self, mix: Mix, runs: list[Reading], firm: bool) -> Reading | None:
        return runs[0]

    def raise_the_bar(self) -> None:
        """Called when the explanation is a surprising one."""

    def confidence(self, mixes: Iterable[Mix]) -> float | None:
        return None

    def _usable(self, mix: Mix | None) -> list[Reading]:
        runs = map(self.read, self.runs.get(mix, []) if mix else [])
        return [run for run in runs if run.verdict is not Verdict.SKIP]

    def next_runs(self, mixes: list[Mix]) -> list[Mix]:
        """Mixes that are repeated take turns, since the runs of each help to judge the others."""
        return sorted(mixes, key=lambda mix: len(self.runs.get(mix, ()))) if self.repeats else mixes


class PatientJudge(Judge):
    """For a flaky canary with no BAD to learn its rate from. One failure in three slips by under 1% of times."""

    PASSES = 12

    def _decide(self, mix: Mix, runs: list[Reading], firm: bool) -> Reading | None:
        failure = next((run for run in runs if run.verdict is Verdict.FAIL), None)
        return failure or (PASSED if len(runs) >= self.PASSES else None)


class MetricJudge(Judge):
    repeats = True
    MOST_RUNS = 7
    # Student's t at 99.9%, two-sided, for 2 to 7 runs a side.
    CRITICAL = (31.6, 8.6, 6.0, 5.0, 4.6, 4.3)

    def __init__(self, threshold: Threshold | None = None) -> None:
        super().__init__()
        self.threshold = threshold
        self.gap = self.noise = 0.0

    def read(self, reading: Reading) -> Reading:
        reading = super().read(reading)
        if self.threshold and reading.verdict is Verdict.PASS and reading.value is not None:
            return self._by_level(reading.value, self.threshold)
        return reading

    @staticmethod
    def _by_level(value: float, threshold: Threshold) -> Reading:
        if math.isfinite(value) and (value > threshold.value) != threshold.bad_is_higher:
            return Reading(Verdict.PASS, value=value)
        side = "above" if threshold.bad_is_higher else "below"
        message = f"the metric is {value:g}, {side} the threshold of {threshold.value:g}"
        return Reading(Verdict.FAIL, Signature(FailureKind.METRIC, message), value=value)

    def _decide(self, mix: Mix, runs: list[Reading], firm: bool) -> Reading | None:
        if crashed := [run for run in runs if run.value is None]:
            return crashed[0]
        values = [run.value for run in runs if run.value is not None]
        if not self.threshold:
            self._learn_levels()
        if not self.threshold:
            other = self._usable(self.bad if mix == self.good else self.good)
            return PASSED if self.alike or any(run.value is None for run in other) or not self.bad else None
        mean = statistics.fmean(values)
        margin = abs(mean - self.threshold.value)
        # The noise comes from few runs, so it counts half as much again.
        sure = margin >= self.gap / 6 and len(values) * self.gap * margin >= 9 * (1.5 * self.noise) ** 2
        if sure or mix in (self.good, self.bad) or not math.isfinite(mean):
            return self._by_level(mean, self.threshold)
        if len(values) >= self.MOST_RUNS or not self.noise:
            return _cannot_tell(f"the metric is {mean:g}, between the two levels")
        return None

    def _learn_levels(self) -> None:
        good, bad = (
            [run.value for run in self._usable(side) if run.value is not None] for side in (self.good, self.bad)
        )
        count = min(len(good), len(bad), self.MOST_RUNS)
        if count < 2:
            return
        low, high = statistics.fmean(good), statistics.fmean(bad)
        if not math.isfinite(low + high):
            self.alike = "the metric is not a finite number"
            return
        gap, noise = abs(high - low), math.sqrt((statistics.variance(good) + statistics.variance(bad)) / 2)
        if gap > max(2.5, self.CRITICAL[count - 2] * math.sqrt(2 / count)) * noise:
            self.gap, self.noise, self.threshold = gap, noise, Threshold((low + high) / 2, high > low)
        elif count == self.MOST_RUNS or not noise:
            self.alike = f"the metric is {low:g} on GOOD and {high:g} on BAD, with noise of {noise:.2g}"


def _log_likelihood(belief: tuple[float, float], failures: int, passes: int) -> float:
    def log_beta(a: float, b: float) -> float:
        return math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)

    return log_beta(belief[0] + failures, belief[1] + passes) - log_beta(*belief)


class NoisyJudge(Judge):
    repeats = True
    GOOD_PRIOR, BAD_PRIOR = (0.3, 4.0), (1.0, 1.0)
    STEERING_ODDS, FIRM_ODDS, SIDES_ODDS = 15, 500, 100
    MOST_SIDE_RUNS, MOST_RUNS = 40, 80
    QUIET_RUNS = 20  # of BAD with no failure at all

    def __init__(self) -> None:
        super().__init__()
        self.labels: dict[Mix, Reading] = {}
        self.firm_odds = self.FIRM_ODDS
        self._counts: dict[Mix, tuple[int, int]] = {}

    def record(self, mix: Mix, reading: Reading) -> None:
        super().record(mix, reading)
        verdicts = [run.verdict for run in self._usable(mix)]
        self._counts[mix] = verdicts.count(Verdict.FAIL), verdicts.count(Verdict.PASS)

    def _belief(self, verdict: Verdict, without: Mix) -> tuple[float, float]:
        a, b = self.GOOD_PRIOR if verdict is Verdict.PASS else self.BAD_PRIOR
        for mix, label in self.labels.items():
            if label.verdict is verdict and mix != without:
                a, b = a + self._counts[mix][0], b + self._counts[mix][1]
        return a, b

    def _log_odds_bad(self, mix: Mix) -> float:
        bad, good = (self._belief(verdict, mix) for verdict in (Verdict.FAIL, Verdict.PASS))
        return _log_likelihood(bad, *self._counts[mix]) - _log_likelihood(good, *self._counts[mix])

    def _failure(self, mix: Mix) -> Reading:
        """The mix's commonest failure, leaving aside the ones that GOOD has too."""
        failures = [run for run in self._usable(mix) if run.signature]
        background = {run.signature for run in self._usable(self.good) if run.signature}
        keys = Counter(run.signature for run in failures if run.signature)
        key = max(keys, key=lambda key: (key not in background, keys[key]))
        return next(run for run in failures if run.signature and run.signature == key)

    def _decide(self, mix: Mix, runs: list[Reading], firm: bool) -> Reading | None:
        if self.good and self.bad and self.good not in self.labels:
            self._learn_rates(self.good, self.bad)
            return self.labels.get(mix)
        if mix in self.labels and not firm:
            return self.labels[mix]
        odds, (failures, passes) = self._log_odds_bad(mix), self._counts[mix]
        if abs(odds) >= math.log(self.firm_odds if firm else self.STEERING_ODDS) and (odds < 0 or failures):
            label = self._failure(mix) if odds > 0 else PASSED
        elif failures + passes >= self.MOST_RUNS and mix in (self.good, self.bad):
            label = self.labels[mix]  # the confidence will tell how sure that is
        elif failures + passes >= self.MOST_RUNS:
            label = _cannot_tell(f"{failures} of {failures + passes} runs failed, which fits neither side")
        else:
            return None
        earlier, self.labels[mix] = self.labels.get(mix, label), label
        if earlier.verdict is not label.verdict:
            raise Revised
        return label

    def _learn_rates(self, good: Mix, bad: Mix) -> None:
        if good not in self._counts or bad not in self._counts:
            return
        (good_fails, good_passes), (bad_fails, bad_passes) = self._counts[good], self._counts[bad]
        good_runs, bad_runs = good_fails + good_passes, bad_fails + bad_passes
        apart = (
            _log_likelihood(self.GOOD_PRIOR, good_fails, good_passes)
            + _log_likelihood(self.BAD_PRIOR, bad_fails, bad_passes)
            - _log_likelihood(self.BAD_PRIOR, good_fails + bad_fails, good_passes + bad_passes)
        )
        if apart >= math.log(self.SIDES_ODDS) and bad_fails * good_runs > good_fails * bad_runs:
            self.labels.update({good: PASSED, bad: self._failure(bad)})
        elif not good_passes and good_fails >= 5:
            self.labels.update({good: self._failure(good), bad: PASSED})
        elif apart <= -math.log(10 * self.SIDES_ODDS) or min(good_runs, bad_runs) >= (
            self.MOST_SIDE_RUNS if bad_fails else self.QUIET_RUNS
        ):
            self.alike = f"GOOD failed {good_fails} of {good_runs} runs and BAD {bad_fails} of {bad_runs}"
            self.labels.update({good: PASSED, bad: PASSED})

    def raise_the_bar(self) -> None:
        self.firm_odds = 100 * self.FIRM_ODDS

    def confidence(self, mixes: Iterable[Mix]) -> float:
        """The chance that none of these mixes is misjudged, if each was as likely good as bad beforehand."""
        odds = {mix: self._log_odds_bad(mix) for mix in mixes}
        signs = {Verdict.FAIL: 1, Verdict.PASS: -1}
        signed = (value * signs.get(self.labels[mix].verdict, 0) for mix, value in odds.items())
        return math.prod(1 / (1 + math.exp(-max(value, -50))) for value in signed)
