"""Tests the pins that have one setting. They share their runs, so a baseline that fails is run once."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial

from bisect_deps.commands.parts.invocation import Invocation
from bisect_deps.commands.parts.trials import check_for, lay_groundwork, open_checker, open_trials
from bisect_deps.commands.rechecking.additions import Additions, named_additions, tools_to_add, with_own_requirements
from bisect_deps.commands.rechecking.bad_releases import first_bad_of, to_keep_out
from bisect_deps.commands.rechecking.environment import key_of, need_of, with_build_tool, with_pins
from bisect_deps.commands.rechecking.pins import PinInFile
from bisect_deps.commands.rechecking.project import Project, ResolvingUnpinner, mix_of
from bisect_deps.commands.rechecking.shortfalls import ran_outside, shortfall
from bisect_deps.commands.rechecking.usage import doubt_from_afar, is_used
from bisect_deps.installs.clashes import KnownSide
from bisect_deps.model.errors import BisectError
from bisect_deps.model.options import Options
from bisect_deps.model.packages import ChangeKind, Key, Mix, normalise
from bisect_deps.model.readings import Reading, Threshold, Verdict
from bisect_deps.model.results import PinStatus
from bisect_deps.model.sides import Sides
from bisect_deps.model.snapshots import Snapshot
from bisect_deps.pins.editor import Entry
from bisect_deps.pins.specifiers import holds_back, is_exact
from bisect_deps.pins.survey import entries_for
from bisect_deps.search.catalogue import Catalogue
from bisect_deps.search.judges.metric import MetricJudge
from bisect_deps.search.judges.plain import MakeJudge, PatientJudge
from bisect_deps.search.judges.suite import SuiteJudge
from bisect_deps.search.problem import Problem
from bisect_deps.search.recheck import Finding, FittingUnpinner, Question, Unpinner, examine, newest_release
from bisect_deps.search.tester import Tester
from bisect_deps.sides.finding.locks import project_folder
from bisect_deps.sides.finding.own_requirements import OwnRequirements, own_requirements
from bisect_deps.sides.localising import with_project
from bisect_deps.sides.pythons import choose_pythons


class Review:
    def __init__(
        self,
        invocation: Invocation,
        project: Project,
        pins: Sequence[PinInFile],
        threshold: Threshold | None,
        *,
        fell_short: bool = False,
    ) -> None:
        """`fell_short` says that an earlier review's trials lacked something that the canary needs."""
        options = self._options = invocation.options
        self._announcer = invocation.announcer
        self._project = project
        if not options.env:
            self._project = project.having(named_additions(options, project.roots, self._announcer))
        self._may_add_more = not options.env
        self.falls_short = False  # a trial lacked something, which the project's own requirements may supply
        self._pins = pins
        self._make_judge = _judge_for(options, threshold)
        pythons = choose_pythons(invocation.uv, options)
        purpose = f"recheck {pins[0].record.package}"
        self._groundwork = lay_groundwork(invocation, check_for(options), pythons, purpose)
        self._checker = open_checker(invocation, self._groundwork)
        self._applies = self._checker.target.applies
        if fell_short:
            self._add_own_requirements("the files alone are not enough for the canary")
        snapshot = self._first_snapshot()
        if tools := self._tools_to_add(snapshot):
            self._add_own_requirements(f"the canary calls {', '.join(tools)}, which the files do not install")
            snapshot = self._first_snapshot()
        self._start = replace(snapshot.mix, wheel_libs=not options.no_wheel_libs)
        invocation.redactor.exempt(word for package in snapshot.packages for word in (package.name, package.version))
        searched = frozenset(name for pin in pins for name in pin.packages)
        sides = [KnownSide(self._start, snapshot)]
        self._trials = open_trials(invocation, self._groundwork, sides, searched, self._make_judge)

    @property
    def canary_runs(self) -> int:
        return self._trials.scheduler.canary_runs

    def finish(self) -> None:
        self._groundwork.journal.forget()  # the next recheck asks what has changed since, which no stored run can say

    def test(self, pin: PinInFile) -> Finding | None:
        """Test a pin, and take it out of the project's edits if it can go. A cap that keeps nothing out gives None."""
        options, record = self._options, pin.record
        entries = self._entries_of(pin)
        if not entries:
            if pin.by_hand:
                return None
            reason = "the comment is there, but its pin is not; delete the comment, or put the pin back"
            return Finding(PinStatus.UNKNOWN, reason)
        start = self._environment(pin)
        problem = Problem(Sides(start, start), options.declared_groups, options.held)
        catalogue = Catalogue(problem, self._trials.library)
        control = with_pins(catalogue, start, entries, record.consumer)
        if not control:
            reason = f"the environment cannot hold {entries[0].requirement}; give one with --env"
            return Finding(PinStatus.UNKNOWN, reason)
        question = self._question(pin, entries[0], control)
        newest = newest_release(catalogue, question)
        if pin.by_hand and need_of(entries[0]).is_met_by(newest):
            return None
        if not start.get(question.pinned.key) and not options.env:
            self._mind_shortfall()
            reason = f"the files install no {question.pinned.name} here; name its extra or group, or give --env"
            return Finding(PinStatus.UNKNOWN, reason)

        setup = f" (after --setup {options.setup})" if options.setup else ""
        self._announcer.note(
            f"{pin.file}:{pin.line}: testing {record.package} with: {options.canary or options.recipe}{setup}"
        )
        scheduler = self._trials.scheduler
        tester = Tester(scheduler, self._make_judge(Sides.around(control, "as pinned"), scheduler.log))
        if options.remote:
            if doubt := doubt_from_afar(pin, self._groundwork.check, self._trials.planner.contents(control)):
                return Finding(PinStatus.UNKNOWN, f"{doubt}, so a pass would say nothing")
        elif pin.by_hand and tester.verdict(control) is Verdict.PASS and not self._is_used(record.package, control):
            return Finding(
                PinStatus.UNKNOWN,
                f"the canary never uses {record.package}, so a pass would say nothing; give a --canary that does",
            )
        unpinner: Unpinner = FittingUnpinner(catalogue, question)
        if not options.env and not record.for_builds:
            unpinner = ResolvingUnpinner(self._project, self._checker, pin, question, newest.version)
        finding = examine(tester, catalogue, question, unpinner)
        finding = self._with_shortfall(finding, tester, control)
        self._note_tests_set_aside(tester.judge.verdict(control))
        if finding.status is PinStatus.REMOVABLE:
            self._take_out(pin, finding, control, to_keep_out(pin, finding, question, catalogue))
        return finding

    def _with_shortfall(self, finding: Finding, tester: Tester, control: Mix) -> Finding:
        """Add what the trial lacked to a finding that decides nothing. Nor does a pass outside the trial decide."""
        seen, reading = self._trials.scheduler.log.last(control), tester.judge.verdict(control)
        if not seen or not reading or finding.status is PinStatus.NEEDED or finding.still_bad:
            return finding
        if reading.verdict is Verdict.PASS and not ran_outside(seen):
            return finding
        lack = shortfall(seen, reading.message or "")
        if not lack:
            return finding
        self._mind_shortfall()
        return Finding(PinStatus.UNKNOWN, f"{finding.reason}; {lack}", finding.tried)

    @cached_property
    def _own(self) -> OwnRequirements:
        try:
            return own_requirements(project_folder(self._options), self._options)
        except BisectError:  # a file that nobody named need not be readable
            return OwnRequirements(None, (), ())

    @property
    def _with_own(self) -> Additions:
        return with_own_requirements(self._project.additions, self._own, self._project.roots)

    def _mind_shortfall(self) -> None:
        self.falls_short = self._may_add_more and self._with_own != self._project.additions

    def _tools_to_add(self, snapshot: Snapshot) -> list[str]:
        if not self._may_add_more:
            return []
        installed = {package.name for package in snapshot.packages} | set(self._groundwork.store.base.packages)
        return tools_to_add(self._groundwork.check.command, self._own, installed)

    def _add_own_requirements(self, why: str) -> None:
        self._project = self._project.having(self._with_own)
        self._may_add_more = False
        self._announcer.note(f"{why}, so these are installed too: {self._own.description}")

    def _note_tests_set_aside(self, as_pinned: Reading | None) -> None:
        if as_pinned and as_pinned.verdict is Verdict.PASS and as_pinned.tests and as_pinned.tests.failed:
            tests = ", ".join(sorted(as_pinned.tests.failed))
            self._announcer.note(f"set aside, since they fail with the pin in place too: {tests}")

    def _first_snapshot(self) -> Snapshot:
        """Return the environment that --env gives, or else what the files resolve to, with the project itself."""
        options = self._options
        if options.env:
            snapshot = self._groundwork.resolver.side(options.env)
        else:
            resolution = self._project.resolve(self._checker)
            for note in resolution.notes:
                self._announcer.note(note)
            snapshot = Snapshot("the files", tuple(resolution.packages.values()))
        built = [str(editor.path.parent) for editor in self._project.editors if editor.builds_a_package]
        has_project = any(package.is_local for package in snapshot.packages)
        folder = options.project or self._project.additions.project
        if not folder and built and not has_project and not options.env:
            folder = built[0]
        return with_project(snapshot, folder, self._groundwork.store.base, self._announcer)

    def _environment(self, pin: PinInFile) -> Mix:
        """Return the environment without the pins that have been found to be removable so far."""
        if self._options.env or not self._project.lifted:
            mix = self._start.swap(self._project.lifted)
        else:
            mix = mix_of(self._project.resolve(self._checker), like=self._start.swap(self._project.lifted))
        if pin.record.for_builds:
            tool = Key(pin.record.package, pin.record.consumer or "")
            return with_build_tool(mix, tool, self._groundwork.resolver, self._groundwork.store)
        return mix

    def _entries_of(self, pin: PinInFile) -> list[Entry]:
        """Return the first entry for each package that the pin limits."""
        editor = self._project.edits.open(pin.path)
        entries = []
        for name in pin.limited:
            own = entries_for(editor, name, self._applies, for_builds=pin.record.for_builds)
            entries += [entry for entry in own if entry.requirement.specifier or entry.requirement.url][:1]
        return entries

    def _question(self, pin: PinInFile, lead: Entry, control: Mix) -> Question:
        record = pin.record
        pinned = control.by_key[key_of(lead, record.consumer)]
        consumer = normalise(self._options.needed_by or record.consumer or "")
        ours = [other for other in self._pins if not other.by_hand]
        others_first_bad = [first_bad_of(other, control) for other in ours if other is not pin]
        adds_back = record.change == ChangeKind.REMOVED
        limit = record.pins[0].specifier if record.pins else str(lead.requirement.specifier)
        return Question(
            control=control,
            pinned=pinned,
            limits=tuple(need_of(entry) for entry in self._other_entries(pin, consumer)),
            first_bad=first_bad_of(pin, control),
            consumer=control.named(consumer),
            consumer_version=record.consumer_version if consumer == record.consumer else None,
            consumer_may_move=not any(consumer == other.record.package for other in ours),
            adds_back=adds_back,
            holds_back=pin.by_hand or (holds_back(limit) and not adds_back),
            others_first_bad=tuple(package for package in others_first_bad if package),
        )

    def _other_entries(self, pin: PinInFile, consumer: str) -> list[Entry]:
        """Return the entries that stay in force once the pin is gone. An exact pin on the consumer would move."""
        found = []
        for editor in self._project.editors:
            for entry in editor.entries():
                moves = entry.name in pin.packages or (entry.name == consumer and is_exact(entry.requirement.specifier))
                if not moves and not entry.for_builds and self._applies(str(entry.requirement.marker or "")):
                    found.append(entry)
        return found

    def _is_used(self, name: str, control: Mix) -> bool:
        installed, seen = self._trials.planner.contents(control), self._trials.scheduler.log.last(control)
        return is_used(name, self._groundwork.check, installed, seen)

    def _take_out(self, pin: PinInFile, finding: Finding, control: Mix, keep_out: Sequence[str]) -> None:
        assert finding.passing
        self._project.take_out(pin, finding, self._applies, keep_out)
        self._project.lifted.update({change.key: change.bad for change in control.changes_to(finding.passing)})
        if self._options.relock:
            self._project.locks.update(self._project.resolve(self._checker).locks)


def _judge_for(options: Options, threshold: Threshold | None) -> MakeJudge:
    if not options.metric:
        return PatientJudge if options.flaky else SuiteJudge
    if not threshold:
        raise BisectError("--metric needs the threshold that a pin's comment records; let the canary assert instead")
    return partial(MetricJudge, threshold=threshold)
