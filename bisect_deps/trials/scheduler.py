"""The source of verdicts that runs trials: it answers from the journal if it can, and else from the pool."""

from __future__ import annotations

import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Protocol

from bisect_deps.installs.lock import LockWriter
from bisect_deps.installs.plans import Planner
from bisect_deps.installs.prefetching import Prefetcher
from bisect_deps.model.observations import Observation, Stage
from bisect_deps.model.packages import Mix, Package
from bisect_deps.model.readings import Reading, Verdict
from bisect_deps.model.runs import Origin, Run, RunLog
from bisect_deps.model.sides import Sides
from bisect_deps.trials import refusals, verdicts
from bisect_deps.trials.jobs import Check, Job
from bisect_deps.trials.journal.file import Journal
from bisect_deps.trials.journal.keys import plan_key, run_key
from bisect_deps.trials.pools.interface import Pool


class Observer(Protocol):
    def started(self, number: int, mix: Mix, sides: Sides, only: tuple[str, ...]) -> None: ...

    def finished(self, number: int, run: Run, sides: Sides) -> None: ...


@dataclass
class _Underway:
    mix: Mix
    sides: Sides
    job: Job
    cancelled: bool = False
    crowded: bool = False


@dataclass(eq=False)
class Scheduler:
    check: Check
    planner: Planner
    locks: LockWriter
    journal: Journal
    pool: Pool
    prefetcher: Prefetcher
    log: RunLog
    observer: Observer
    logs_folder: Path
    searched: frozenset[str]  # the packages in question, which no trial may replace or shadow

    def __post_init__(self) -> None:
        self._underway: dict[int, _Underway] = {}
        self._numbers = count(1)

    @property
    def jobs(self) -> int:
        if self.log.trials_collide:
            return 1
        return self.pool.size

    @property
    def canary_runs(self) -> int:
        """How often this command has started the canary."""
        started = [run for run in self.log if run.origin is Origin.RAN and run.observation.stage is Stage.CANARY]
        return len(started) + self.pool.lost

    def expect(self, packages: Sequence[Package]) -> None:
        self.prefetcher.expect(packages)

    def next_run(self, mixes: Sequence[Mix], sides: Sides, only: tuple[str, ...] = ()) -> Run:
        """Keep these mixes running, the first ones first, and cancel all others. Log the next run, and return it."""
        self.prefetcher.start()
        self._cancel_all_but(mixes, only)
        while True:
            running = [trial.mix for trial in self._underway.values() if not trial.cancelled]
            waiting = [mix for mix in mixes if mix not in running]
            slots_to_come = max(self.jobs - len(running), 0)
            for mix in waiting[:slots_to_come]:
                if stored := self.journal.take(self._key(mix, only)):
                    return self._log(next(self._numbers), self._run_of(mix, stored, Origin.JOURNAL, only), sides)
            free_slots = max(self.jobs - len(self._underway), 0)  # a cancelled trial holds its slot until it is gone
            for mix in waiting[:free_slots]:
                self._start(mix, sides, only)
            run = self._finish_one()
            if run.finished:
                return run

    def stop(self) -> None:
        """Cancel every trial, and wait until they have ended."""
        self._cancel_all_but((), ())
        while self._underway:
            self._finish_one()

    def abandon(self) -> None:
        """Cancel every trial without waiting, as after Ctrl-C. Closing the pool ends them."""
        self._cancel_all_but((), ())
        self._underway.clear()

    def _cancel_all_but(self, mixes: Sequence[Mix], only: tuple[str, ...]) -> None:
        for trial in self._underway.values():
            is_wanted = trial.mix in mixes and trial.job.only == only
            if not is_wanted and not trial.cancelled:
                trial.cancelled = True
                self.pool.cancel(trial.job)

    def _start(self, mix: Mix, sides: Sides, only: tuple[str, ...]) -> None:
        number = next(self._numbers)
        moved = [change.key for side in sides for change in side.changes_to(mix)]
        searched = self.searched.union(key.name for key in moved if not key.builds)
        plan = self.planner.plan(mix)
        log = str(self._logs / f"{number:02}.log")
        job = Job(number, plan, self.check, log, searched, only, self.locks.text(plan, sides))
        self._underway[number] = _Underway(mix, sides, job)
        if len(self._underway) > 1:
            for trial in self._underway.values():
                trial.crowded = True
        self.observer.started(number, mix, sides, only)
        self.pool.submit(job)

    def _finish_one(self) -> Run:
        job, seen = self._next_done()
        trial = self._underway.pop(job.number)
        seen = replace(seen, crowded=trial.crowded)
        run = self._run_of(trial.mix, seen, Origin.RAN, job.only)
        if run.finished:
            if run.mix == trial.sides.good and not run.only:
                refusals.refuse_unusable_canary(seen, self.check)
            if run.mix in trial.sides:
                refusals.refuse_shadowed_packages(seen, self.searched)
            no_verdict = run.reading.verdict is Verdict.SKIP or run.reading.machine_fault
            self.journal.record(self._key(run.mix, run.only), seen, no_verdict=no_verdict)
        return self._log(job.number, run, trial.sides)

    def _next_done(self) -> tuple[Job, Observation]:
        """Wait for a trial that is under way. One that raises never reports back, so then all are abandoned."""
        while True:
            try:
                job, seen = self.pool.next_done()
            except Exception:
                self.abandon()
                raise
            if job.number in self._underway:
                return job, seen

    def _run_of(self, mix: Mix, seen: Observation, origin: Origin, only: tuple[str, ...]) -> Run:
        if seen.cancelled:
            return Run(mix, seen, Reading(Verdict.CANCELLED), origin, only)
        return Run(mix, seen, verdicts.read(seen, self.check, narrowed=bool(only)), origin, only)

    def _log(self, number: int, run: Run, sides: Sides) -> Run:
        self.log.append(run)
        self.observer.finished(number, run, sides)
        return run

    def _key(self, mix: Mix, only: tuple[str, ...]) -> str:
        return run_key(plan_key(self.planner.plan(mix), self.planner.contents(mix)), only)

    @cached_property
    def _logs(self) -> Path:
        """A new folder for this command's logs, made when the first trial starts."""
        self.logs_folder.mkdir(parents=True, exist_ok=True)
        return Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=self.logs_folder))
