"""Finds the pins in the user's files, tests each, and takes out those that can go."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from bisect_deps.engine import pinned_env, pinning
from bisect_deps.engine.bench import Bench
from bisect_deps.engine.checks import check_for, open_journal
from bisect_deps.engine.pinned_env import need_of
from bisect_deps.engine.plans import Plans
from bisect_deps.engine.preparing import names_in, with_project
from bisect_deps.engine.runner import Runner
from bisect_deps.engine.server import Server
from bisect_deps.engine.timeline import Timeline
from bisect_deps.index.resolving import Unresolvable
from bisect_deps.model.errors import BisectError, input_error
from bisect_deps.model.events import Listener
from bisect_deps.model.options import DECLARATIONS, Options
from bisect_deps.model.packages import ChangeKind, Mix, Package, normalise, parse_version
from bisect_deps.model.results import CheckedPin, PinStatus, Recheck
from bisect_deps.pins import edit, files
from bisect_deps.pins.comment import Record, redacted_options
from bisect_deps.pins.editor import Editor, Entry
from bisect_deps.search.answers import Problem
from bisect_deps.search.catalogue import Catalogue
from bisect_deps.search.graph import satisfies
from bisect_deps.search.judges import Judge, MetricJudge, PatientJudge
from bisect_deps.search.lab import Lab
from bisect_deps.search.recheck import Finding, Question, examine, newest
from bisect_deps.snapshots.target import Target

# Giving one of a kind replaces all that were recorded.
_CHECKS, _INDEXES = {"canary", "recipe"}, {"index_url", "extra_index_url", "find_links", "no_index"}
_PATHS = ("env", "requirements", "project", "find_links", "base_env", "python")


@dataclass(frozen=True)
class Pin:
    file: str  # as the user gave it
    line: int
    record: Record
    by_hand: bool = False

    @property
    def packages(self) -> tuple[str, ...]:
        return self.record.package, *self.record.companions


def recheck(paths: Sequence[str], options: Options, listener: Listener | None) -> Recheck:
    with Bench(options, listener).in_use() as bench:
        for path in paths:
            if not os.path.isfile(path):
                raise input_error(path, None, "cannot be read: no such file")
        review = _Review(bench, paths)
        findings = [review.test(pin) for pin in review.pins]
        checked = []
        for pin, finding in zip(review.pins, findings, strict=True):
            if finding and finding.blocker in review.lifted:  # a cap further down was in the way, and can go
                finding = review.test(pin)
            if finding:
                checked.append(
                    CheckedPin(pin.record.package, pin.file, finding.status, finding.tried, pin.line, finding.reason)
                )
        if not checked:
            hint = "" if options.given().keys() & _CHECKS else "; to test caps written by hand, add --canary CMD"
            bench.note(f"nothing in {', '.join(paths)} holds a release back{hint}")
        patch = pinning.save(bench, review.edited.values(), options.apply)
        return Recheck(
            bench.redactor.everywhere(checked), review.runs, bench.notes, patch, options.apply and bool(patch)
        )


@contextmanager
def _inside(directory: str) -> Iterator[None]:
    before = os.getcwd()
    os.chdir(directory)
    try:
        yield
    finally:
        os.chdir(before)


def _anchored(value: Any) -> Any:
    """A path that means the same from the canary's directory."""
    if isinstance(value, tuple):
        return tuple(map(_anchored, value))
    return os.path.abspath(value) if os.path.exists(value) else value


def _judge(options: Options, record: Record) -> Judge:
    if not options.metric:
        return PatientJudge() if options.flaky else Judge()
    if not record.threshold:
        raise BisectError("--metric needs the threshold that a pin's comment records; let the canary assert instead")
    return MetricJudge(record.threshold)


class _Review:
    """A pin that can go is taken out of `edited` at once, and the later ones are tested without it."""

    def __init__(self, bench: Bench, paths: Sequence[str]) -> None:
        self.outer, self.given = bench, bench.options.given()
        self.original = {path: files.open_editor(Path(path).absolute()) for path in paths}
        self.edited = {path: files.open_editor(Path(path).absolute()) for path in paths}
        self.pins = [pin for file, editor in self.original.items() for pin in self._pins_in(file, editor)]
        self.lifted: dict[str, Package | None] = {}
        self.runs = 0

    def _pins_in(self, file: str, editor: Editor) -> Iterator[Pin]:
        ours = [Pin(file, editor.line_number(each.position), each.record) for each in edit.find(editor)]
        yield from ours
        taken = {package for pin in ours for package in pin.packages}
        capping = {"<", "<=", "~="} | (set() if ours else {"==", "!="})
        for entry in editor.entries() if self.given.keys() & _CHECKS else ():
            operators = {clause.operator for clause in entry.requirement.specifier}
            if operators & capping and entry.name not in taken and not entry.for_builds:
                taken.add(entry.name)
                yield Pin(file, editor.line_number(entry.start), Record(entry.name), by_hand=True)

    def test(self, pin: Pin) -> Finding | None:
        """None for a cap that keeps nothing out."""
        record = pin.record
        overridden = set(self.given).union(*(kind for kind in (_CHECKS, _INDEXES) if kind & self.given.keys()))
        recorded = {name: value for name, value in record.options.items() if name not in overridden}
        if secret := redacted_options(replace(record, options=recorded)):
            return Finding(
                PinStatus.UNKNOWN,
                f"its {DECLARATIONS[secret[0]].flag} was recorded with a secret left out; give it again",
            )
        if record.problem or not _CHECKS & {*recorded, *self.given}:
            return Finding(PinStatus.UNKNOWN, record.problem or "it records no canary; give --canary")
        beside = os.path.normpath(self.original[pin.file].path.parent / (record.directory or "."))
        directory = beside if _CHECKS & recorded.keys() else "."
        if not os.path.isdir(directory):
            return Finding(PinStatus.UNKNOWN, f"the canary's directory, {directory}, does not exist")
        given = {name: _anchored(value) if name in _PATHS else value for name, value in self.given.items()}
        options = Options.of({**recorded, **given, "state_dir": self.outer.state})
        with _inside(directory), Bench(options, self.outer.listener).in_use() as bench:
            bench.notes = self.outer.notes
            try:
                return self._test(bench, pin)
            except Unresolvable as error:
                return Finding(PinStatus.UNKNOWN, " ".join(str(error).split()))

    def _test(self, bench: Bench, pin: Pin) -> Finding | None:
        record, options = pin.record, bench.options
        check = check_for(options, os.getcwd())
        journal = open_journal(bench, check, purpose=f"recheck {record.package}")
        timeline = Timeline(bench, journal.now)
        for_builds = record.change == ChangeKind.BUILD_DEPENDENCY
        own = [
            entry
            for name in pin.packages
            for entry in edit.entries_for(self.edited[pin.file], name, timeline.target.applies, for_builds)[:1]
        ]
        if not own:
            return None if pin.by_hand else Finding(PinStatus.UNKNOWN, "the comment is there, but its pin is not")
        snapshot = with_project(bench, pinned_env.resolve(timeline, self.original.values()))
        start = replace(snapshot.mix.swap(self.lifted), wheel_libs=not options.no_wheel_libs)
        if for_builds:
            start = pinned_env.with_build_tool(timeline, start, record.consumer or "", record.package)
        judge = _judge(options, record)
        runner = Runner(bench, check, journal, Plans(bench.store, [(start, snapshot)]), judge)
        server = Server(runner, timeline)
        held = frozenset().union(*names_in(options.hold))
        catalogue = Catalogue(Problem(start, start, tuple(names_in(options.together)), held))
        control = server.drive(pinned_env.with_pins(catalogue, start, own, record.consumer))
        if not control:
            return Finding(PinStatus.UNKNOWN, f"the environment cannot hold {own[0].requirement}; give one with --env")
        question = self._question(pin, own, control, timeline.target)
        if pin.by_hand and satisfies(server.drive(newest(catalogue, question.pinned)), need_of(own[0])):
            return None
        runner.around(control, "as pinned", frozenset(pin.packages))
        setup = f" (after --setup {check.setup})" if check.setup else ""
        bench.note(f"{pin.file}:{pin.line}: testing {record.package} with: {options.canary or options.recipe}{setup}")
        finding = server.drive(examine(Lab(judge), catalogue, control, question))
        self.runs += runner.canary_runs
        journal.forget()  # the next recheck asks what has changed since, which no stored run can say
        if finding.passing:
            self.lifted.update({change.key: change.bad for change in control.changes_to(finding.passing)})
            self._take_out(pin, finding, timeline.target)
        return self._with_blocker(finding) if finding.blocker else finding

    def _question(self, pin: Pin, own: list[Entry], control: Mix, target: Target) -> Question:
        record = pin.record
        pinned = control.by_key[f"{own[0].name}@{record.consumer or ''}" if own[0].for_builds else own[0].name]
        entries = (entry for editor in self.edited.values() for entry in editor.entries() if not entry.for_builds)
        others = [
            each
            for each in entries
            if each.name not in pin.packages and target.applies(str(each.requirement.marker or ""))
        ]
        consumer = normalise(self.given.get("needed_by") or record.consumer or "")
        # The pin of an added culprit is on what brings it in.
        culprit = pinned if pinned.name == record.package else Package(record.package)
        return Question(
            pinned,
            tuple(map(need_of, others)),
            culprit.at(record.first_bad) if parse_version(record.first_bad) and record.first_bad else None,
            control.get(consumer),
            record.consumer_version if consumer == record.consumer else None,
            consumer_may_move=not any(consumer in each.packages for each in self.pins if not each.by_hand),
            removed=record.change == ChangeKind.REMOVED,
            is_floor=need_of(own[0]).specifier.startswith(">=") and not pin.by_hand,
        )

    def _with_blocker(self, finding: Finding) -> Finding:
        for file, editor in self.original.items():
            for entry in editor.entries():
                if entry.name == finding.blocker and entry.requirement.specifier:
                    place = f"{file}:{editor.line_number(entry.start)}"
                    return replace(finding, reason=f"{finding.reason}: it is blocked by {entry.requirement} at {place}")
        return replace(finding, reason=f"{finding.reason}: no release of {finding.blocker} goes with it")

    def _take_out(self, pin: Pin, finding: Finding, target: Target) -> None:
        record, editor, tried = pin.record, self.edited[pin.file], finding.tried or ""
        if pin.by_hand:
            edit.loosen(editor, record.package, target.applies, tried)
        else:
            bad = [each for each in record.known_bad or filter(None, [record.first_bad]) if each != tried]
            edit.take_out(editor, record.package, target.applies, bad if finding.still_bad else (), tried)
        if consumer := finding.consumer:
            for each in self.edited.values():
                edit.loosen(each, consumer.name, target.applies, consumer.version, floor=True)
