"""Runs the canary outside the main search, with another Python or in another folder, and keeps count."""

from __future__ import annotations

from dataclasses import dataclass, replace

from bisect_deps.commands.parts.invocation import Invocation
from bisect_deps.commands.parts.sources import evidence_for, sources_for
from bisect_deps.commands.parts.trials import Groundwork, TrialParts, lay_groundwork, open_trials
from bisect_deps.installs.clashes import KnownSide
from bisect_deps.model.errors import BisectError
from bisect_deps.model.packages import Mix
from bisect_deps.model.readings import Reading
from bisect_deps.model.results import Result, Trial
from bisect_deps.model.sides import Sides
from bisect_deps.model.snapshots import Snapshot
from bisect_deps.report.trials import describe_trial
from bisect_deps.search.answers import Answer
from bisect_deps.search.bisection import search_between
from bisect_deps.search.judges.plain import Judge, MakeJudge, PatientJudge
from bisect_deps.search.problem import Problem
from bisect_deps.search.tester import Tester
from bisect_deps.sides.pythons import Pythons
from bisect_deps.trials.jobs import Check


@dataclass(frozen=True)
class Side:
    name: str
    snapshot: Snapshot
    mix: Mix


class ExtraRuns:
    """What cannot be run here is no error, and gets a note that says why."""

    def __init__(self, invocation: Invocation, groundwork: Groundwork) -> None:
        self.check = groundwork.check
        self.pythons = Pythons(groundwork.host.interpreter, groundwork.host.base)
        self._invocation = invocation
        self._trials: list[Trial] = []
        self._canary_runs = 0

    @property
    def are_possible(self) -> bool:
        """A number means nothing without the main search's levels, and Ray's workers have their own Python and tree."""
        options = self._invocation.options
        return not options.metric and options.backend != "ray"

    def test(self, side: Side, check: Check, pythons: Pythons) -> Reading:
        """Get a verdict on one side."""
        make_judge = PatientJudge if self._invocation.options.flaky else Judge
        try:
            groundwork, trials = self._open([side], check, pythons, make_judge)
            judge = make_judge(Sides.around(side.mix, side.name), trials.scheduler.log)
            reading = Tester(trials.scheduler, judge).test(side.mix)
        except BisectError as error:
            return self.not_tested(side.name, error)
        self._finish(groundwork, trials, judge)
        return reading

    def search(self, good: Side, bad: Side, check: Check, rules: Problem, make_judge: MakeJudge) -> Answer | None:
        """Find the packages that break the canary between two sides. `rules` says what is held or moves as one."""
        sides = Sides(good.mix, bad.mix, good.name, bad.name)
        problem = Problem(sides, rules.together, rules.held, quick=True)
        try:
            groundwork, trials = self._open([good, bad], check, self.pythons, make_judge)
            evidence = evidence_for(self._invocation, groundwork, trials)
            answer = search_between(problem, sources_for(self._invocation, groundwork, trials, evidence), make_judge)
        except BisectError as error:
            self.not_tested(good.name, error)
            return None
        self._finish(groundwork, trials, answer.judge)
        return answer

    def not_tested(self, name: str, error: Exception) -> Reading:
        cause = str(error).partition("\n")[0]
        self._invocation.announcer.note(f"{name} could not be tested: {cause}")
        return Reading.skip(cause)

    def added_to(self, result: Result) -> Result:
        """Return the result with these runs after its own."""
        trials = [*result.trials, *self._invocation.redactor.everywhere(self._trials)]
        return replace(result, trials=trials, canary_runs=result.canary_runs + self._canary_runs)

    def _open(
        self, sides: list[Side], check: Check, pythons: Pythons, make_judge: MakeJudge
    ) -> tuple[Groundwork, TrialParts]:
        groundwork = lay_groundwork(self._invocation, check, pythons, purpose="extra runs")
        for side in sides:
            groundwork.store.fetch_mix(side.mix)
        known = [KnownSide(side.mix, side.snapshot) for side in sides]
        return groundwork, open_trials(self._invocation, groundwork, known, frozenset(), make_judge)

    def _finish(self, groundwork: Groundwork, trials: TrialParts, judge: Judge) -> None:
        trials.scheduler.stop()
        groundwork.journal.finish()
        self._trials += [describe_trial(run, judge.sides, judge) for run in trials.scheduler.log]
        self._canary_runs += trials.scheduler.canary_runs
