"""Finds the pins in the user's files, tests each, and takes out those that can go."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from bisect_deps.commands.parts import pinned_environment, pinning
from bisect_deps.commands.parts.invocation import Invocation, invoked
from bisect_deps.commands.parts.pinned_environment import key_of, need_of
from bisect_deps.commands.parts.trials import check_for, lay_groundwork, open_trials
from bisect_deps.index.resolving import Unresolvable
from bisect_deps.installs.clashes import KnownSide
from bisect_deps.model.declarations import Family, Kind
from bisect_deps.model.errors import BisectError, input_error
from bisect_deps.model.events import Listener
from bisect_deps.model.options import DECLARATIONS, Options
from bisect_deps.model.packages import ChangeKind, Key, Mix, Package, normalise, parse_version
from bisect_deps.model.results import CheckedPin, PinStatus, Recheck
from bisect_deps.model.sides import Sides
from bisect_deps.pins import edit, files
from bisect_deps.pins.comment import Record, redacted_options
from bisect_deps.pins.editor import Entry
from bisect_deps.pins.survey import FoundPin, pins_in
from bisect_deps.search.catalogue import Catalogue
from bisect_deps.search.judges.metric import MetricJudge
from bisect_deps.search.judges.plain import Judge, MakeJudge, PatientJudge
from bisect_deps.search.problem import Problem
from bisect_deps.search.recheck import Finding, Question, examine
from bisect_deps.search.tester import Tester
from bisect_deps.sides.localising import with_project
from bisect_deps.sides.pythons import choose_pythons
from bisect_deps.snapshots.target import Target


def recheck(paths: Sequence[str], options: Options, listener: Listener | None) -> Recheck:
    with invoked(options, listener) as invocation:
        for path in paths:
            if not os.path.isfile(path):
                raise input_error(path, None, "cannot be read: no such file")
        review = _Review(invocation, paths)
        checked = review.check_all()
        if not checked:
            hint = "" if _has_check(options.given()) else "; to test caps written by hand, add --canary CMD"
            invocation.announcer.note(f"nothing in {', '.join(paths)} holds a release back{hint}")
        patch = pinning.save_edits(invocation, review.edited.values(), apply=options.apply)
        return Recheck(
            pins=invocation.redactor.everywhere(checked),
            canary_runs=review.canary_runs,
            notes=invocation.announcer.notes,
            patch=patch,
            applied=options.apply and bool(patch),
        )


def _has_check(options: Mapping[str, Any]) -> bool:
    return any(DECLARATIONS[name].family is Family.CHECK for name in options)


def _not_overridden(recorded: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """Return the recorded options that are not given again, and nor is another of their family."""
    families = {DECLARATIONS[name].family for name in given} - {None}
    return {
        name: value
        for name, value in recorded.items()
        if name not in given and DECLARATIONS[name].family not in families
    }


def _with_absolute_paths(given: Mapping[str, Any]) -> dict[str, Any]:
    """Spell the options' paths so that they mean the same from the canary's directory."""

    def absolute(value: str) -> str:
        return os.path.abspath(value) if os.path.exists(value) else value

    options = dict(given)
    for name, value in given.items():
        if DECLARATIONS[name].kind is Kind.PATH:
            options[name] = tuple(map(absolute, value)) if DECLARATIONS[name].many else absolute(value)
    return options


@contextmanager
def _inside(directory: str) -> Iterator[None]:
    before = os.getcwd()
    os.chdir(directory)
    try:
        yield
    finally:
        os.chdir(before)


def _judge_for(options: Options, record: Record) -> MakeJudge:
    if not options.metric:
        return PatientJudge if options.flaky else Judge
    if not record.threshold:
        raise BisectError("--metric needs the threshold that a pin's comment records; let the canary assert instead")
    return partial(MetricJudge, threshold=record.threshold)


def _unknown(reason: str) -> Finding:
    return Finding(PinStatus.UNKNOWN, reason)


class _Review:
    """A pin that can go is taken out of `edited` at once, and the later ones are tested without it."""

    def __init__(self, invocation: Invocation, paths: Sequence[str]) -> None:
        self._outer = invocation
        self._given = invocation.options.given()
        self._original = {path: files.open_editor(Path(path).absolute()) for path in paths}
        self.edited = {path: files.open_editor(Path(path).absolute()) for path in paths}
        self.canary_runs = 0
        self._pins: list[FoundPin] = []
        for file, editor in self._original.items():
            self._pins += pins_in(file, editor, by_hand_too=_has_check(self._given))
        self._lifted: dict[Key, Package | None] = {}  # what the pins that can go were holding back

    def check_all(self) -> list[CheckedPin]:
        first_findings = [self._check(pin) for pin in self._pins]
        checked = []
        for pin, finding in zip(self._pins, first_findings, strict=True):
            if finding and finding.blocker and Key(finding.blocker) in self._lifted:
                finding = self._check(pin)  # a cap further down was in the way, and can go
            if finding:
                name = pin.record.package
                checked.append(CheckedPin(name, pin.file, finding.status, finding.tried, pin.line, finding.reason))
        return checked

    def _check(self, pin: FoundPin) -> Finding | None:
        """Test a pin with the options and in the directory that it records. A cap that keeps nothing out gives None."""
        record = pin.record
        recorded = _not_overridden(record.options, self._given)
        if masked := redacted_options(replace(record, options=recorded)):
            return _unknown(f"its {DECLARATIONS[masked[0]].flag} was recorded with a secret left out; give it again")
        if record.problem:
            return _unknown(record.problem)
        if not _has_check(recorded) and not _has_check(self._given):
            return _unknown("it records no canary; give --canary")
        directory = "."
        if _has_check(recorded):
            directory = os.path.normpath(self._original[pin.file].path.parent / (record.directory or "."))
        if not os.path.isdir(directory):
            return _unknown(f"the canary's directory, {directory}, does not exist")
        options = Options.of({**recorded, **_with_absolute_paths(self._given), "state_dir": self._outer.state})
        with _inside(directory), invoked(options, self._outer.announcer) as invocation:
            try:
                return self._test(invocation, pin)
            except Unresolvable as error:
                return _unknown(" ".join(str(error).split()))

    def _test(self, invocation: Invocation, pin: FoundPin) -> Finding | None:
        record, options = pin.record, invocation.options
        pythons = choose_pythons(invocation.uv, options)
        groundwork = lay_groundwork(invocation, check_for(options), pythons, purpose=f"recheck {record.package}")
        resolver = groundwork.resolver
        entries = self._entries_of(pin, resolver.target)
        if not entries:
            return None if pin.by_hand else _unknown("the comment is there, but its pin is not")

        snapshot = pinned_environment.resolve_files(resolver, self._original.values())
        snapshot = with_project(snapshot, options.project, groundwork.store.base, invocation.announcer)
        start = replace(snapshot.mix.swap(self._lifted), wheel_libs=not options.no_wheel_libs)
        if record.change == ChangeKind.BUILD_DEPENDENCY:
            tool = Key(record.package, record.consumer or "")
            start = pinned_environment.with_build_tool(start, tool, resolver, groundwork.store)
        make_judge = _judge_for(options, record)
        trials = open_trials(invocation, groundwork, [KnownSide(start, snapshot)], frozenset(pin.packages), make_judge)
        catalogue = Catalogue(Problem(Sides(start, start), options.declared_groups, options.held), trials.library)
        control = pinned_environment.with_pins(catalogue, start, entries, record.consumer)
        if not control:
            return _unknown(f"the environment cannot hold {entries[0].requirement}; give one with --env")
        question = self._question(pin, entries[0], control, resolver.target)
        if pin.by_hand and need_of(entries[0]).is_met_by(catalogue.newest(question.pinned) or question.pinned):
            return None

        setup = f" (after --setup {options.setup})" if options.setup else ""
        command = options.canary or options.recipe
        invocation.announcer.note(f"{pin.file}:{pin.line}: testing {record.package} with: {command}{setup}")
        judge = make_judge(Sides.around(control, "as pinned"), trials.scheduler.log)
        finding = examine(Tester(trials.scheduler, judge), catalogue, question)
        self.canary_runs += trials.scheduler.canary_runs
        groundwork.journal.forget()  # the next recheck asks what has changed since, which no stored run can say
        if finding.passing:
            self._lifted.update({change.key: change.bad for change in control.changes_to(finding.passing)})
            self._take_out(pin, finding, resolver.target)
        return self._with_blocker(finding) if finding.blocker else finding

    def _entries_of(self, pin: FoundPin, target: Target) -> list[Entry]:
        """Return the first entry for each of the pin's packages."""
        for_builds = pin.record.change == ChangeKind.BUILD_DEPENDENCY
        entries = []
        for name in pin.packages:
            entries += edit.entries_for(self.edited[pin.file], name, target.applies, for_builds)[:1]
        return entries

    def _question(self, pin: FoundPin, lead: Entry, control: Mix, target: Target) -> Question:
        record = pin.record
        pinned = control.by_key[key_of(lead, record.consumer)]
        limits = []
        for editor in self.edited.values():
            for entry in editor.entries():
                applies = target.applies(str(entry.requirement.marker or ""))
                if applies and not entry.for_builds and entry.name not in pin.packages:
                    limits.append(need_of(entry))
        first_bad = None
        if record.first_bad and parse_version(record.first_bad):
            # The pin of an added culprit is on what brings it in.
            culprit = pinned if pinned.name == record.package else Package(record.package)
            first_bad = culprit.at(record.first_bad)
        consumer = normalise(self._given.get("needed_by") or record.consumer or "")
        return Question(
            control=control,
            pinned=pinned,
            limits=tuple(limits),
            first_bad=first_bad,
            consumer=control.named(consumer),
            consumer_version=record.consumer_version if consumer == record.consumer else None,
            consumer_may_move=not any(consumer in other.packages for other in self._pins if not other.by_hand),
            adds_back=record.change == ChangeKind.REMOVED,
            is_floor=need_of(lead).specifier.startswith(">=") and not pin.by_hand,
        )

    def _with_blocker(self, finding: Finding) -> Finding:
        """Say where the package that could not move is held."""
        for file, editor in self._original.items():
            for entry in editor.entries():
                if entry.name == finding.blocker and entry.requirement.specifier:
                    place = f"{file}:{editor.line_number(entry.start)}"
                    return replace(finding, reason=f"{finding.reason}: it is blocked by {entry.requirement} at {place}")
        return replace(finding, reason=f"{finding.reason}: no release of {finding.blocker} goes with it")

    def _take_out(self, pin: FoundPin, finding: Finding, target: Target) -> None:
        record, editor = pin.record, self.edited[pin.file]
        tried = finding.tried or ""
        if pin.by_hand:
            edit.loosen(editor, record.package, target.applies, tried)
        else:
            known_bad = record.known_bad or [record.first_bad]
            keep_out = [version for version in known_bad if version and version != tried and finding.still_bad]
            edit.take_out(editor, record.package, target.applies, keep_out, tried)
        if consumer := finding.consumer:
            for other in self.edited.values():
                edit.loosen(other, consumer.name, target.applies, consumer.version, floor=True)
