"""One bisection, from the command line's words to the result."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from bisect_deps.commands.parts import fixing
from bisect_deps.commands.parts.backgrounds import Backgrounds
from bisect_deps.commands.parts.commits import CommitFinder, check_commits_option
from bisect_deps.commands.parts.conclusions import Conclusions
from bisect_deps.commands.parts.explaining import Explainer
from bisect_deps.commands.parts.extra_runs import ExtraRuns, Side
from bisect_deps.commands.parts.installable import installable, learn_logins
from bisect_deps.commands.parts.invocation import Invocation, invoked
from bisect_deps.commands.parts.judges import judge_for
from bisect_deps.commands.parts.old_code import OldCode
from bisect_deps.commands.parts.other_causes import OtherCauses, Searched
from bisect_deps.commands.parts.ranking import announce_suspects
from bisect_deps.commands.parts.red_log import RedLogWatch
from bisect_deps.commands.parts.red_report import enter_report
from bisect_deps.commands.parts.reported import reported_failure
from bisect_deps.commands.parts.sources import evidence_for, sources_for
from bisect_deps.commands.parts.stepping_back import Attempt, SteppingBack
from bisect_deps.commands.parts.trials import (
    Groundwork,
    TrialParts,
    check_for,
    lay_groundwork,
    open_checker,
    open_trials,
)
from bisect_deps.installs.clashes import KnownSide
from bisect_deps.model.errors import BisectError
from bisect_deps.model.events import Listener
from bisect_deps.model.options import Options
from bisect_deps.model.results import Culprit, Machine, Outcome, Result
from bisect_deps.model.sides import Sides
from bisect_deps.model.snapshots import Snapshot
from bisect_deps.pins.places import check_named_files
from bisect_deps.pins.recording import recorded_options
from bisect_deps.pins.verifying import Verifier
from bisect_deps.report.results import command_line, describe_answer, no_changes
from bisect_deps.report.set_aside import notes_on_tests
from bisect_deps.search.answers import Answer, Ending
from bisect_deps.search.catalogue import Catalogue
from bisect_deps.search.fallbacks import search
from bisect_deps.search.problem import Problem
from bisect_deps.sides.comparing import comparable, unsearched
from bisect_deps.sides.finding.choosing import Choice, choices
from bisect_deps.sides.kinds import is_dated
from bisect_deps.sides.loading import Loaded, Reader, load_recorded_sides
from bisect_deps.sides.preparing import Preparer
from bisect_deps.sides.pythons import Pythons
from bisect_deps.sides.revisions import revision_of
from bisect_deps.snapshots.ci.pairing import paired
from bisect_deps.trials.jobs import Check
from bisect_deps.trials.pools.cuda import cuda_warnings
from bisect_deps.trials.pools.gpus import Driver
from bisect_deps.trials.refusals import refuse_other_pythons, why_the_trial_went_unused


def bisect(good_side: str | None, bad_side: str | None, options: Options, listener: Listener | None) -> Result:
    check = check_for(options)
    check_commits_option(options)
    first, *others = choices(good_side, bad_side, options)
    with paired(first.good, first.bad, listener) as pair, invoked(options, listener) as invocation:
        for token in pair.tokens:
            invocation.redactor.add(token)
        stepping_back = SteppingBack(invocation, partial(_attempt, check, pair.read))
        attempt = stepping_back.best_attempt([replace(first, good=pair.good, bad=pair.bad), *others])
        choice, searched = attempt.choice, attempt.searched
        result = searched.result
        if result.outcome in (Outcome.NOT_REPRODUCED, Outcome.NO_CHANGES):
            result = OtherCauses(attempt.invocation, searched).explain(attempt.search_on)
        if not result.interrupted:
            for journal in invocation.journals:  # only now, so that `now` is one instant for every attempt
                journal.finish()
        result = stepping_back.with_other_runs(searched.extra_runs.added_to(result), attempt)
        return replace(
            result,
            unsearched=invocation.redactor.everywhere(unsearched(searched.good.snapshot, searched.bad.snapshot)),
            command=invocation.redactor(command_line(choice.good, choice.bad, choice.options)),
            notes=invocation.announcer.notes,
        )


def _attempt(check: Check, read: Reader, invocation: Invocation, choice: Choice) -> Attempt:
    options = invocation.options
    loaded = load_recorded_sides(choice.good, choice.bad, options, invocation.uv, invocation.announcer, read)
    learn_logins(invocation, loaded.snapshots.values())
    check_named_files(options)
    search_on = partial(_search_on, invocation, check, loaded, choice.good, choice.bad)
    return Attempt(choice, invocation, search_on(loaded.pythons), search_on)


def _search_on(
    invocation: Invocation, check: Check, loaded: Loaded, good_side: str, bad_side: str, pythons: Pythons
) -> Searched:
    groundwork = lay_groundwork(invocation, check, pythons, purpose="bisect")
    good = installable(invocation, groundwork, loaded.snapshots.get(good_side) or groundwork.resolver.side(good_side))
    bad = installable(invocation, groundwork, loaded.snapshots.get(bad_side) or groundwork.resolver.side(bad_side))
    left_out = groundwork.resolver.tool_left_out(good)
    if left_out:
        invocation.announcer.warning(left_out)
    problem = _problem(invocation, groundwork, good, bad)
    mixes = problem.sides if problem else comparable(good, bad)
    sides = Side("GOOD", good, mixes.good), Side("BAD", bad, mixes.bad)
    extra_runs = ExtraRuns(invocation, groundwork)
    revision = revision_of(good_side)
    searched = Searched(no_changes(), Ending.IDENTICAL, *sides, extra_runs, revision)
    if revision and revision.code_changed:
        searched = replace(searched, old_code=OldCode(revision, *sides, extra_runs, groundwork.workspace))
    if problem:
        announce_suspects(invocation, groundwork, problem.sides, good, bad)
        searched = _Bisection(invocation, groundwork, problem, good, bad).run(bad_side, searched)
    if searched.unused and left_out:  # that is why the canary ran from elsewhere
        searched = replace(searched, unused=left_out)
    return searched


def _problem(invocation: Invocation, groundwork: Groundwork, good: Snapshot, bad: Snapshot) -> Problem | None:
    """Prepare the search. Return None for equal locks that cannot be fetched, since "no changes" is answer enough."""
    options = invocation.options
    try:
        return Preparer(groundwork.resolver, groundwork.store).problem(good, bad)
    except BisectError as error:
        asks_for_more = good.instant or options.by or options.hold or options.together
        if comparable(good, bad).changes or asks_for_more:
            raise
        cause = str(error).splitlines()[0].rstrip(":")
        invocation.announcer.note(f"could not look for file clashes or failing builds: {cause}")
        return None


def _warn_about_cuda(sides: Sides, driver: Driver | None, listener: Listener) -> None:
    """Warn about BAD, or else about GOOD. The two mostly have the same fault."""
    about_bad = list(cuda_warnings("BAD", sides.bad, driver))
    for warning in about_bad or cuda_warnings("GOOD", sides.good, driver):
        listener.warning(warning)


class _Bisection:
    """The search, and the description of its answer."""

    def __init__(
        self, invocation: Invocation, groundwork: Groundwork, problem: Problem, good: Snapshot, bad: Snapshot
    ) -> None:
        self._invocation = invocation
        self._groundwork = groundwork
        self._problem = replace(problem, lean=invocation.options.lean, guesses=True)
        self._proven: Answer | None = None
        sides = problem.sides
        searched = frozenset(change.key.name for change in sides.changes if not change.key.builds)
        known = [KnownSide(sides.good, good), KnownSide(sides.bad, bad)]
        self._trials: TrialParts = open_trials(invocation, groundwork, known, searched, judge_for(invocation.options))
        scheduler = self._trials.scheduler
        scheduler.observer = RedLogWatch(scheduler.observer, good, bad, sides.bad, invocation.announcer)
        self._evidence = evidence_for(invocation, groundwork, self._trials)
        self._explainer = Explainer(invocation, groundwork, self._evidence)
        reported = reported_failure(invocation.options, bad)
        self._fails_as_reported = enter_report(scheduler.log, sides.bad, reported, good.error_output)

    def run(self, bad_side: str, searched: Searched) -> Searched:
        """Search, and fill in what the search came to."""
        try:
            answer = self._search(searched.old_code)
            result = self._result(answer, bad_side, self._invocation)
        except (KeyboardInterrupt, SystemExit):  # the command line turns signals into the second
            if not self._proven:
                raise
            answer = self._proven
            result = self._result_so_far(answer, bad_side)
        searched = replace(searched, result=result, ending=answer.ending)
        searched = replace(searched, unused=why_the_trial_went_unused(answer.sides, answer.judge.log))
        if answer.shown_by:
            searched = replace(searched, reading=answer.judge.verdict(answer.shown_by))
        if answer.ending is Ending.GOOD_FAILS:
            searched = replace(searched, failed_on_good=self._evidence.failed_run(answer.sides.good))
        return searched

    def _announce(self, answer: Answer) -> None:
        self._proven = answer
        self._invocation.announcer.proven(self._conclusions(answer).culprits(answer, None))

    def _result_so_far(self, answer: Answer, bad_side: str) -> Result:
        """Describe what was proven before an interruption. It takes no run, and changes none of the user's files."""
        self._trials.scheduler.abandon()
        self._invocation.announcer.note("interrupted after the proof, so the runs that only add to it may be missing")
        invocation = replace(self._invocation, options=replace(self._invocation.options, apply=False))
        return replace(self._result(answer, bad_side, invocation, may_run=False), interrupted=True)

    def _result(self, answer: Answer, bad_side: str, invocation: Invocation, *, may_run: bool = True) -> Result:
        """Look for an edit that fixes what was found, and describe both."""
        trials = self._trials
        if answer.ending is not Ending.FOUND:
            result = self._describe(answer, [])
            if result.outcome is Outcome.NOT_REPRODUCED:
                refuse_other_pythons(answer.sides, answer.judge.log)
            return result
        conclusions = self._conclusions(answer)
        catalogue = Catalogue(replace(self._problem, sides=answer.sides), trials.library)
        verifier = Verifier(
            cases=conclusions.cases(answer),
            asked=invocation.options.fix or "auto",
            checker=open_checker(invocation, self._groundwork),
            catalogue=catalogue,
            verdicts=trials.scheduler,
            judge=answer.judge,
            runs_left=fixing.MOST_EXTRA_RUNS if may_run and invocation.options.asks_for_edit else 0,
        )
        options = invocation.options
        if is_dated(bad_side):  # the edit may go in the files that were resolved, whether or not -r named them
            options = replace(options, requirements=self._groundwork.resolver.requirements_files)
        found = fixing.find_edit(replace(invocation, options=options), verifier, bad_side)
        trials.scheduler.stop()
        edit = None if isinstance(found, fixing.NoEdit) else found
        culprits = self._explainer.explained(conclusions.culprits(answer, edit), answer)
        if may_run and options.commits:
            culprits = self._with_commits(culprits, answer, catalogue)
        result = self._describe(answer, culprits)
        if isinstance(found, fixing.NoEdit):
            return fixing.without_edit(invocation, result, found, verifier.cases)
        return fixing.with_edit(invocation, replace(result, fix_verified=True), found, answer.sides.bad)

    def _with_commits(self, culprits: list[Culprit], answer: Answer, catalogue: Catalogue) -> list[Culprit]:
        if self._problem.lean:  # such a search has not shown its answer yet
            self._announce(answer)
        finder = CommitFinder(self._invocation, self._groundwork, self._trials, self._explainer, catalogue, answer)
        return [finder.with_commit(culprit) for culprit in culprits]

    def _describe(self, answer: Answer, culprits: list[Culprit]) -> Result:
        result = replace(
            describe_answer(answer, culprits, self._problem.sides),
            conflicts=self._trials.planner.conflicts(),
            canary_runs=self._trials.scheduler.canary_runs,
            machine=self._machine(answer),
        )
        return self._invocation.redactor.everywhere(result)

    def _search(self, old_code: OldCode | None) -> Answer:
        invocation, trials = self._invocation, self._trials
        _warn_about_cuda(self._problem.sides, trials.driver, invocation.announcer)
        sources = sources_for(invocation, self._groundwork, trials, self._evidence)
        sources = replace(sources, fails_as_reported=self._fails_as_reported, on_proven=self._announce)
        answer = search(self._problem, sources, judge_for(invocation.options), old_code)
        if self._proven and answer.ending is not Ending.FOUND:
            invocation.announcer.warning("later runs did not bear out the culprit that was shown, so it is withdrawn")
        self._proven = answer if answer.ending is Ending.FOUND else None
        trials.scheduler.stop()
        for note in notes_on_tests(answer):
            invocation.announcer.note(note)
        return answer

    def _conclusions(self, answer: Answer) -> Conclusions:
        options, releases = self._invocation.options, self._groundwork.resolver.releases
        backgrounds = Backgrounds(
            sides=answer.sides,
            options=options,
            releases=releases,
            store=self._groundwork.store,
            requirements=self._trials.requirements,
            evidence=self._evidence,
            listener=self._invocation.announcer,
        )
        # A fallback may have found the failure on the user's own library path, and `recheck` has to do the same.
        as_searched = replace(options, no_wheel_libs=not answer.sides.bad.wheel_libs)
        recorded = recorded_options(as_searched, self._groundwork.host.interpreter.markers["python_version"])
        return Conclusions(backgrounds, recorded, self._invocation.redactor)

    def _machine(self, answer: Answer) -> Machine:
        log = answer.judge.log
        seen = log.last(answer.sides.bad) or next((log.last(mix) for mix in log.mixes), None)
        machine = Machine(self._groundwork.host.interpreter.version)
        if seen:
            machine = replace(machine, changed_variables=seen.variables)
        if driver := self._trials.driver:
            return replace(machine, gpus=driver.names, driver=driver.version, cuda=driver.cuda)
        return machine
