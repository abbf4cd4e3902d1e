"""Finds the edit for a bisection's culprits, and puts it into the result."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace

from bisect_deps.commands.parts.invocation import Invocation
from bisect_deps.commands.parts.saving import save_edits
from bisect_deps.model.errors import BisectError
from bisect_deps.model.packages import Mix
from bisect_deps.model.results import Fix, Result
from bisect_deps.pins.arrivals import arrival_of
from bisect_deps.pins.places import NEW_FILE, places_for
from bisect_deps.pins.specifiers import is_exact
from bisect_deps.pins.survey import entries_for
from bisect_deps.pins.verifying import Case, VerifiedEdit, Verifier

MOST_EXTRA_RUNS = 3  # of mixes that an edit resolves to, and that the search has not run


@dataclass(frozen=True)
class NoEdit:
    reasons: Sequence[str]


def find_edit(invocation: Invocation, verifier: Verifier, bad_side: str) -> VerifiedEdit | NoEdit:
    """Look for an edit that works. Nothing that goes wrong here may cost the user the answer."""
    options = invocation.options
    if options.fix == "forward" and not any(case.remedy and case.remedy.forward for case in verifier.cases):
        return NoEdit(["no newer release of a package that relies on the old behaviour was seen to pass"])
    for case in verifier.cases:
        if not case.remedy and not case.removal:
            return NoEdit([f"no pin can settle a clash, and the canary was not seen to pass without {case.key.name}"])
    try:
        arrivals = [arrival_of(case.key, verifier.catalogue) for case in verifier.cases]
        places = places_for(arrivals, options, bad_side)
        if not places and options.asks_for_edit:
            places = [[NEW_FILE]]
        if places:
            invocation.announcer.working("checking the edit")
        return verifier.first_that_works(places) or NoEdit(verifier.rejections)
    except (BisectError, OSError) as error:
        return NoEdit([*verifier.rejections, " ".join(str(error).split())])


def with_edit(invocation: Invocation, result: Result, verified: VerifiedEdit, bad: Mix) -> Result:
    """Add the fix to the result. If an edit was asked for, add its patch, and with --apply make it."""
    options, announcer = invocation.options, invocation.announcer
    fix = describe_fix(verified, bad)
    invocation.redactor.exempt(fix.files)
    fix = invocation.redactor.everywhere(fix)
    if not options.asks_for_edit:
        return replace(result, fix=fix)
    for note in _notes(verified):
        announcer.note(note)
    if options.guard and not any(editor.runs_installs for editor in verified.edits.changed):
        announcer.note("--guard was not used, since no script or Dockerfile was edited")
    if not options.apply and not options.patch:
        announcer.note("nothing was written; --patch FILE writes the edits, and --apply makes them")
    saved = save_edits(invocation, verified.edits, verified.resolution.locks if verified.resolution else {})
    return replace(result, fix=fix, patch=saved.patch, pinned_in=fix.files, applied=saved.applied)


def without_edit(invocation: Invocation, result: Result, failure: NoEdit, cases: Sequence[Case]) -> Result:
    """Say why no edit was written, and what to write by hand, if one was asked for."""
    if not invocation.options.asks_for_edit:
        return result
    advice = "No edit was written"
    if failure.reasons:
        advice += f": {'; '.join(failure.reasons)}"
    pins = [pin for case in cases for pin in case.annotation.culprit.pin]
    if pins:
        advice += ". By hand, have the install end up with:\n" + "\n".join(pins)
    return replace(result, patch="", advice=invocation.redactor(advice))


def describe_fix(verified: VerifiedEdit, bad: Mix) -> Fix:
    editors = verified.edits.changed or verified.edits.with_includes(verified.roots)
    lines = []
    for choice in verified.choices:
        for limit in choice.limits:
            for editor in editors:
                entries = entries_for(editor, limit.pin.name, for_builds=limit.arrival.for_builds)
                if limit.only_if_named:
                    entries = [entry for entry in entries if is_exact(entry.requirement.specifier)]
                lines += [entry.text.strip() or str(entry.requirement) for entry in entries]
    moves = {change.key.name: change.bad.label if change.bad else None for change in bad.changes_to(verified.mix)}
    paths = [editor.path for editor in verified.edits.changed] or verified.roots
    return Fix(
        form=verified.choices[0].form,
        lines=list(dict.fromkeys(lines)),
        moves=moves,
        checked_with=verified.resolution.tool if verified.resolution else None,
        files=[os.path.relpath(path) for path in paths],
    )


def _notes(verified: VerifiedEdit) -> list[str]:
    notes = list(verified.resolution.notes) if verified.resolution else []
    if not verified.resolution:
        notes.append("the files do not resolve here, edited or not, so the edit names every package that has to move")
    for editor in verified.edits.changed:
        notes += editor.notes
        if editor.original is None:
            option = f"-c {editor.path}"
            if editor.holds_build_constraints:
                option = f"--build-constraint {editor.path} (before pip 25.3, set PIP_CONSTRAINT instead)"
            notes.append(f"{editor.path} is new; installs have to be given it: {option}")
    return notes
