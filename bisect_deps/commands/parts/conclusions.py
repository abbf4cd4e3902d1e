"""From a search's answer to its culprits, with their pins and comments."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from bisect_deps.commands.parts.backgrounds import Backgrounds
from bisect_deps.model.packages import Change, Key
from bisect_deps.model.results import Culprit
from bisect_deps.pins.comment import Record
from bisect_deps.pins.edits import Edits
from bisect_deps.pins.limits import Annotation
from bisect_deps.pins.prose import lines_for
from bisect_deps.pins.recording import record_for
from bisect_deps.pins.shell.default_guard import default_guard
from bisect_deps.pins.survey import find_pin
from bisect_deps.pins.tested import exact_pins, tested_pins
from bisect_deps.pins.verifying import Case, VerifiedEdit
from bisect_deps.redaction import Redactor
from bisect_deps.report.culprits import describe_behind, describe_clash, describe_culprit
from bisect_deps.search.answers import Answer, Remedy


@dataclass(frozen=True)
class Conclusions:
    backgrounds: Backgrounds
    recorded_options: Mapping[str, Any]
    redactor: Redactor

    def cases(self, answer: Answer) -> list[Case]:
        """Describe each culprit, with what it takes to write its fix."""
        if answer.clash:
            culprit = describe_clash(answer.clash, self.backgrounds.required_by(Key(answer.clash.harmful)), answer)
            removal = [Change(None, answer.sides.bad.named(culprit.package))] if answer.clash.without else []
            return [Case(Key(culprit.package), None, Annotation(culprit, Record(culprit.package)), {}, removal)]
        return [self._case(remedy, answer) for remedy in answer.remedies]

    def culprits(self, answer: Answer, verified: VerifiedEdit | None) -> list[Culprit]:
        """Describe the culprits. With an edit, their pins are the releases that it resolves to."""
        if verified and not answer.clash:
            answer = _as_verified(answer, verified)
        culprits = []
        for case in self.cases(answer):
            culprit, record = case.annotation.culprit, case.annotation.record
            written = _written_record(verified.edits, culprit.package) if verified else record
            if culprit.pin and written:
                culprit = replace(culprit, comment=lines_for(culprit, written))
            culprits.append(culprit)
        for remedy in answer.remedies:
            for cause in remedy.cause.behind_it:
                culprits.append(describe_behind(cause, remedy.cause, self.backgrounds.of(cause), answer))
        return culprits

    def culprits_held_by(self, answer: Answer, edits: Edits) -> list[Culprit]:
        """Describe an upgrade's culprits. One whose partner is held back in its place has no pin."""
        culprits = []
        for culprit in self.culprits(answer, None):
            if written := _written_record(edits, culprit.package):
                culprits.append(replace(culprit, comment=lines_for(culprit, written)))
            else:
                culprits.append(replace(culprit, pin=[], comment=[], remove_when=None))
        return culprits

    def _case(self, remedy: Remedy, answer: Answer) -> Case:
        options, releases = self.backgrounds.options, self.backgrounds.releases
        pins = tested_pins(remedy, releases)
        culprit = describe_culprit(remedy, pins, self.backgrounds.of(remedy.cause), answer)
        record = record_for(culprit, pins, self.recorded_options, answer.judge.threshold)
        passing = answer.judge.log.last(remedy.cause.edge.passing)
        guard = options.guard or (default_guard(options, passing.seconds) if passing else None)
        # Mask first, since a secret that a comment has quoted could slip past the mask.
        culprit, record = self.redactor.everywhere((culprit, record))
        if guard and not options.guard and self.redactor(guard) != guard:
            guard = None
        return Case(remedy.cause.key, remedy, Annotation(culprit, record, guard), exact_pins(remedy, releases))


def _as_verified(answer: Answer, verified: VerifiedEdit) -> Answer:
    """Replace each remedy's moves by those that the edit resolves to. The first takes any that none had foreseen."""
    if verified.mix == answer.fixed:
        return answer
    left = {change.key: change for change in verified.mix.changes_to(answer.sides.bad)}
    moves = [[left.pop(move.key) for move in choice.moves if move.key in left] for choice in verified.choices]
    moves[0] += left.values()
    remedies = [replace(remedy, moves=tuple(own)) for remedy, own in zip(answer.remedies, moves, strict=True)]
    return replace(answer, remedies=tuple(remedies), fixed=verified.mix)


def _written_record(edits: Edits, package: str) -> Record | None:
    for editor in edits.opened:
        if found := find_pin(editor, package):
            return found.record
    return None
