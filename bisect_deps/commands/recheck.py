"""Finds the pins in the user's files, tests each, and takes out those that can go."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from bisect_deps.commands.parts.invocation import Invocation, invoked
from bisect_deps.commands.parts.saving import save_edits
from bisect_deps.commands.rechecking.pins import CannotTest, PinInFile, Setting, find_pins, has_check, setting_for
from bisect_deps.commands.rechecking.project import Project
from bisect_deps.commands.rechecking.review import Review
from bisect_deps.index.resolving import Unresolvable
from bisect_deps.model.errors import input_error
from bisect_deps.model.events import Listener
from bisect_deps.model.options import Options
from bisect_deps.model.packages import Key
from bisect_deps.model.results import CheckedPin, PinStatus, Recheck
from bisect_deps.pins.edits import Edits
from bisect_deps.pins.survey import entries_for
from bisect_deps.search.recheck import Finding

Findings = dict[int, Finding | None]  # by the pin's place in the list; None for a cap that keeps nothing out


def recheck(files: Sequence[str], options: Options, listener: Listener | None) -> Recheck:
    with invoked(options, listener) as invocation:
        for file in [*files, *options.requirements]:
            if not os.path.isfile(file):
                raise input_error(file, None, "cannot be read: no such file")
        pins = find_pins(files, options.given())
        invocation.redactor.exempt(name for pin in pins for name in pin.packages)
        project = Project([Path(file).absolute() for file in [*files, *options.requirements]])
        findings, canary_runs = _test_all(invocation, project, dict(enumerate(pins)))
        # A cap further down may have been in the way of a pin, and have turned out to be removable itself.
        unblocked = {index: pin for index, pin in enumerate(pins) if _is_unblocked(findings[index], project)}
        second_findings, more_runs = _test_all(invocation, project, unblocked)
        findings.update(second_findings)

        checked = []
        for index, pin in enumerate(pins):
            if finding := findings[index]:
                reason = finding.reason + _about_blocker(finding.blocker, project)
                checked.append(
                    CheckedPin(pin.record.package, pin.file, finding.status, finding.tried, pin.line, reason)
                )
        if not checked:
            hint = "" if has_check(options.given()) else "; to test caps written by hand, add --canary CMD"
            invocation.announcer.note(f"nothing in {', '.join(files)} holds a release back{hint}")
        saved = save_edits(invocation, project.edits, project.locks)
        return Recheck(
            pins=invocation.redactor.everywhere(checked),
            canary_runs=canary_runs + more_runs,
            notes=invocation.announcer.notes,
            patch=saved.patch,
            applied=saved.applied and bool(saved.patch),
        )


def _test_all(outer: Invocation, project: Project, pins: Mapping[int, PinInFile]) -> tuple[Findings, int]:
    """Return the findings, and how often the canary ran."""
    findings: Findings = {}
    by_setting: defaultdict[Setting, dict[int, PinInFile]] = defaultdict(dict)
    for index, pin in pins.items():
        try:
            by_setting[setting_for(pin, outer.options.given())][index] = pin
        except CannotTest as error:
            findings[index] = Finding(PinStatus.UNKNOWN, str(error))
    canary_runs = 0
    for setting, group in by_setting.items():
        options = replace(Options.of(dict(setting.options)), state_dir=str(outer.state))
        with _inside(setting.directory), invoked(options, outer.announcer) as invocation:
            try:
                review = Review(invocation, project, list(group.values()), setting.threshold)
            except Unresolvable as error:
                findings.update(dict.fromkeys(group, _unresolvable(error)))
                continue
            findings.update({index: _test(review, pin) for index, pin in group.items()})
            canary_runs += review.canary_runs
            review.finish()
    return findings, canary_runs


def _is_unblocked(finding: Finding | None, project: Project) -> bool:
    return bool(finding and finding.blocker and Key(finding.blocker) in project.lifted)


def _test(review: Review, pin: PinInFile) -> Finding | None:
    try:
        return review.test(pin)
    except Unresolvable as error:
        return _unresolvable(error)


def _unresolvable(error: Unresolvable) -> Finding:
    return Finding(PinStatus.UNKNOWN, " ".join(str(error).split()))


def _about_blocker(blocker: str | None, project: Project) -> str:
    """Say where the package that could not move is held."""
    if not blocker:
        return ""
    for editor in Edits().with_includes(project.roots):
        for entry in entries_for(editor, blocker):
            if entry.requirement.specifier:
                place = f"{os.path.relpath(editor.path)}:{editor.line_number(entry.start)}"
                return f": it is blocked by {entry.requirement} at {place}"
    return f": no release of {blocker} goes with it"


@contextmanager
def _inside(directory: str) -> Iterator[None]:
    before = os.getcwd()
    os.chdir(directory)
    try:
        yield
    finally:
        os.chdir(before)
