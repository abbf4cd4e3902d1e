"""Tests an upgraded lock, and holds back what breaks it, until the canary passes on the lock itself.

One round mostly finds every cause. But under the holds the tool may choose releases that no trial has had. If the
lock then fails, it is the next round's BAD.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from bisect_deps.commands.parts.backgrounds import Backgrounds
from bisect_deps.commands.parts.conclusions import Conclusions
from bisect_deps.commands.parts.explaining import Explainer
from bisect_deps.commands.parts.invocation import Invocation
from bisect_deps.commands.parts.judges import judge_for
from bisect_deps.commands.parts.sources import evidence_for, sources_for
from bisect_deps.commands.parts.trials import Groundwork, open_trials
from bisect_deps.commands.upgrading.locks import side_of
from bisect_deps.commands.upgrading.uninstallable import InstallableUpgrade
from bisect_deps.installs.clashes import KnownSide
from bisect_deps.model.errors import BisectError
from bisect_deps.model.packages import Mix, align
from bisect_deps.model.readings import Verdict
from bisect_deps.model.results import Culprit
from bisect_deps.model.sides import Sides
from bisect_deps.model.snapshots import Snapshot
from bisect_deps.pins.checking.upgrading import Upgrader
from bisect_deps.pins.holding import Draft, Holder
from bisect_deps.pins.recording import recorded_options
from bisect_deps.pins.verifying import Rejected
from bisect_deps.search.answers import Answer, Ending
from bisect_deps.search.bisection import search_between
from bisect_deps.search.catalogue import Catalogue
from bisect_deps.search.judges.plain import Judge, PatientJudge
from bisect_deps.search.problem import Problem
from bisect_deps.search.tester import Tester
from bisect_deps.sides.preparing import Preparer


@dataclass(frozen=True)
class Ended:
    """Where the rounds came to. `answer` is the last search's, or says that none was needed."""

    answer: Answer
    culprits: list[Culprit]
    draft: Draft
    passing: Mix | None = None  # what the draft's locks install, if the canary passed on that


class Rounds:
    def __init__(self, invocation: Invocation, groundwork: Groundwork, upgrader: Upgrader) -> None:
        self._invocation = invocation
        self._groundwork = groundwork
        self._upgrader = upgrader
        self._old = side_of(invocation, groundwork, upgrader.locks)
        self._whole = InstallableUpgrade(invocation, groundwork, upgrader, self._old.mix).draft()
        new = side_of(invocation, groundwork, self._whole.upgraded.locks)
        self._first = self._problem_up_to(new)
        self.sides = self._first.sides  # the old lock, and the whole upgrade

        searched = frozenset(change.key.name for change in self.sides.changes if not change.key.builds)
        known = [KnownSide(self.sides.good, self._old), KnownSide(self.sides.bad, new)]
        self._make_judge = judge_for(invocation.options)
        self.trials = open_trials(invocation, groundwork, known, searched, self._make_judge)
        self._evidence = evidence_for(invocation, groundwork, self.trials)
        self._explainer = Explainer(invocation, groundwork, self._evidence)
        self._sources = sources_for(invocation, groundwork, self.trials, self._evidence)

    def run(self) -> Ended:
        ended = self._until_a_lock_passes()
        self.trials.scheduler.stop()
        return ended

    def _until_a_lock_passes(self) -> Ended:
        draft, problem = self._whole, self._first
        if ended := self._first_look():
            return ended

        culprits: list[Culprit] = []
        failed: list[Mix] = []
        while problem.sides.bad not in failed:
            failed.append(problem.sides.bad)
            answer = search_between(problem, self._sources, self._make_judge)
            self.trials.scheduler.stop()
            if _sides_both_pass(answer):
                return Ended(answer, culprits, draft, problem.sides.bad)
            if answer.ending is not Ending.FOUND:
                return Ended(answer, culprits, draft)
            conclusions = self._conclusions(answer)
            try:
                draft = self._holder(problem).hold(draft, conclusions.cases(answer))
                problem = self._next_problem(draft)
            except (Rejected, BisectError) as error:  # which must not cost the user the culprits
                culprits += self._explainer.explained(conclusions.culprits(answer, None), answer)
                return Ended(_stuck(answer, str(error)), culprits, draft)
            culprits += self._explainer.explained(conclusions.culprits_held_by(answer, draft.edits), answer)
            if Tester(self.trials.scheduler, answer.judge).verdict(problem.sides.bad) is Verdict.PASS:
                return Ended(answer, culprits, draft, problem.sides.bad)
        names = ", ".join(dict.fromkeys(culprit.package for culprit in culprits))
        return Ended(_stuck(answer, f"with {names} held back, the upgraded lock still fails"), culprits, draft)

    def _first_look(self) -> Ended | None:
        """Test the whole upgrade on its own. Return None if it has to be compared with the old lock."""
        options, scheduler = self._invocation.options, self.trials.scheduler
        good, bad = self.sides
        if options.metric and good != bad:  # a number means nothing without the old lock's
            return None
        judge = Judge(self.sides, scheduler.log)
        if options.flaky:
            judge = PatientJudge(self.sides, scheduler.log)
        reading = Tester(scheduler, judge).test(bad)
        if reading.verdict is Verdict.PASS:
            return Ended(Answer(Ending.BAD_PASSES, self.sides, judge), [], self._whole, bad)
        if good != bad:
            return None
        ending = Ending.GOOD_FAILS
        if reading.verdict is Verdict.SKIP:
            ending = Ending.STUCK
        reason = f"nothing that the trials install can be upgraded, and the canary does not pass: {reading.message}"
        return Ended(Answer(ending, self.sides, judge, reason, shown_by=bad), [], self._whole)

    def _problem_up_to(self, new: Snapshot) -> Problem:
        problem = Preparer(self._groundwork.resolver, self._groundwork.store).problem(self._old, new)
        return replace(problem, every_cause=True)

    def _next_problem(self, draft: Draft) -> Problem:
        """Read the draft's locks as BAD, spelled as the search spells it, so that a mix which has run is known."""
        problem = self._problem_up_to(side_of(self._invocation, self._groundwork, draft.upgraded.locks))
        bad = align(problem.sides.bad, [*self.sides, *self.trials.scheduler.log.all_mixes])
        return replace(problem, sides=Sides(self.sides.good, bad))

    def _holder(self, problem: Problem) -> Holder:
        catalogue = Catalogue(problem, self.trials.library)
        return Holder(self._upgrader, self._invocation.options, catalogue, self._groundwork.resolver.target.applies)

    def _conclusions(self, answer: Answer) -> Conclusions:
        invocation, groundwork = self._invocation, self._groundwork
        backgrounds = Backgrounds(
            sides=answer.sides,
            options=invocation.options,
            releases=groundwork.resolver.releases,
            store=groundwork.store,
            requirements=self.trials.requirements,
            evidence=self._evidence,
            listener=invocation.announcer,
        )
        recorded = recorded_options(invocation.options, groundwork.host.interpreter.markers["python_version"])
        return Conclusions(backgrounds, recorded, invocation.redactor)


def _sides_both_pass(answer: Answer) -> bool:
    """Whether BAD passes once it is compared with GOOD, as with a metric that has not moved."""
    if answer.ending is Ending.ALIKE:
        runs = answer.judge.log.of(answer.sides.bad)
        return bool(runs) and all(run.reading.verdict is Verdict.PASS for run in runs)
    return answer.ending is Ending.BAD_PASSES


def _stuck(answer: Answer, reason: str) -> Answer:
    return Answer(Ending.STUCK, answer.sides, answer.judge, reason, suspects=answer.suspects)
