"""The record of a command's runs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from bisect_deps.model.observations import Observation
from bisect_deps.model.packages import Mix, TextEnum
from bisect_deps.model.readings import Reading, Verdict


class Origin(TextEnum):
    RAN = "ran"
    JOURNAL = "journal"
    REPORTED = "reported"  # by a CI log, or with --error


@dataclass(frozen=True)
class Run:
    mix: Mix
    observation: Observation
    reading: Reading  # what the observation says on its own
    origin: Origin = Origin.RAN
    only: tuple[str, ...] = ()  # the tests that the canary was narrowed to

    @property
    def finished(self) -> bool:
        return self.reading.verdict is not Verdict.CANCELLED


class RunLog:
    """Every run, in the order in which they ended. It is only ever appended to."""

    def __init__(self) -> None:
        self._runs: list[Run] = []
        self._finished: dict[Mix, list[Run]] = {}
        self.trials_collide = False
        self.report: Run | None = None  # how BAD is said to fail. It is evidence, and never a verdict

    @property
    def relies_on_report(self) -> bool:
        return any(run.origin is Origin.REPORTED for run in self._runs)

    def rely_on_report(self) -> None:
        """List the report among the runs, now that one of them has borne it out."""
        if self.report and not self.relies_on_report:
            self._runs.append(self.report)

    def append(self, run: Run) -> None:
        self._runs.append(run)
        self._count(run)

    def set_aside_crowded_runs(self) -> None:
        """From now on, count only the runs that had the machine to themselves."""
        self.trials_collide = True
        self._finished = {}
        for run in self._runs:
            self._count(run)

    def _count(self, run: Run) -> None:
        is_set_aside = self.trials_collide and run.observation.crowded
        if run.finished and not is_set_aside and run.origin is not Origin.REPORTED:
            self._finished.setdefault(run.mix, []).append(run)

    def __iter__(self) -> Iterator[Run]:
        return iter(self._runs)

    def after(self, count: int) -> Sequence[Run]:
        """Return all but the first `count` runs."""
        return self._runs[count:]

    @property
    def mixes(self) -> list[Mix]:
        """The mixes that have a finished run of the whole canary."""
        return [mix for mix in self._finished if self.of(mix)]

    @property
    def all_mixes(self) -> list[Mix]:
        """The mixes that have a finished run, narrowed or not."""
        return list(self._finished)

    def of(self, mix: Mix) -> Sequence[Run]:
        """Return the mix's finished runs of the whole canary."""
        return [run for run in self.every_run_of(mix) if not run.only]

    def every_run_of(self, mix: Mix) -> Sequence[Run]:
        """Return the mix's finished runs, narrowed or not."""
        return self._finished.get(mix, ())

    def last(self, mix: Mix) -> Observation | None:
        """Return the mix's last run, a whole one if it has any."""
        runs = self.of(mix) or self.every_run_of(mix)
        return runs[-1].observation if runs else None

    def most_telling(self, mix: Mix, test: str | None = None) -> Observation | None:
        """Return the mix's last run in which this test failed, or else the last that failed, or else the last."""
        for run in reversed(self.every_run_of(mix)):
            if run.reading.tests and test in run.reading.tests.failed:
                return run.observation
        for run in reversed(self.of(mix)):
            if run.observation.exit_code != 0:
                return run.observation
        if self.report and self.report.mix == mix and not self.every_run_of(mix):
            return self.report.observation
        return self.last(mix)
