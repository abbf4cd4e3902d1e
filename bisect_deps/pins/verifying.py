"""Finds an edit that works: the files resolve, no bad release is within reach, and the canary passes on the result."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from bisect_deps.index.resolving import Unresolvable
from bisect_deps.model.packages import Change, Key, Mix, Package
from bisect_deps.model.pins import Pin
from bisect_deps.model.readings import Verdict
from bisect_deps.model.results import FixForm
from bisect_deps.pins import edit
from bisect_deps.pins.arrivals import arrival_of
from bisect_deps.pins.checking.checker import Checker, Request, Resolution
from bisect_deps.pins.editor import CannotEdit
from bisect_deps.pins.edits import Edits
from bisect_deps.pins.forms import Choice, Forms
from bisect_deps.pins.installed_parts import Parts, installed_parts
from bisect_deps.pins.limits import Annotation, Contradiction
from bisect_deps.pins.moves import build_tools_resolved_to, mix_resolved_to
from bisect_deps.pins.places import Place, file_for, habit_of
from bisect_deps.search.answers import Remedy
from bisect_deps.search.catalogue import Catalogue
from bisect_deps.search.judges.plain import Judge
from bisect_deps.search.sources import VerdictSource
from bisect_deps.search.tester import Tester


@dataclass(frozen=True)
class Case:
    """One culprit, with what it takes to write its fix."""

    key: Key
    remedy: Remedy | None  # a file clash has none
    annotation: Annotation
    exact_pins: Mapping[Package, Pin]  # for each release that the remedy may move to
    removal: Sequence[Change] = ()  # of the harmful package of a clash, if that was seen to pass


@dataclass(frozen=True)
class VerifiedEdit:
    edits: Edits
    roots: Sequence[Path]
    choices: Sequence[Choice]  # one for each case
    mix: Mix  # BAD with the edit's moves, on which the canary passed
    resolution: Resolution | None  # None: the files do not resolve here, edited or not


@dataclass(frozen=True)
class _Attempt:
    place: Place
    parts: Parts
    choices: Sequence[Choice]  # one for each case


class Rejected(Exception):
    """The edit does not work. The message says why."""


class _Ineffective(Rejected):
    """The edit is sound, but this place cannot hold it, or it does nothing there. Another place may do."""


@dataclass
class Verifier:
    cases: Sequence[Case]
    asked: str  # the form that --fix names
    checker: Checker
    catalogue: Catalogue
    verdicts: VerdictSource
    judge: Judge
    runs_left: int  # of the canary, for mixes that the search has not run
    rejections: list[str] = field(default_factory=list)

    @property
    def _bad(self) -> Mix:
        return self.catalogue.problem.sides.bad

    def first_that_works(self, places: Sequence[Place]) -> VerifiedEdit | None:
        """Try each form in the first place, and go on to the next place only if the fault was that place's."""
        for place in places:
            parts = installed_parts(self.checker, place, self._bad, self._needed_packages())
            is_the_places_fault = True
            for choices in self._combinations(place):
                try:
                    return self._verify(_Attempt(place, parts, choices))
                except Rejected as rejection:
                    is_the_places_fault &= isinstance(rejection, _Ineffective)
                    if str(rejection) not in self.rejections:
                        self.rejections.append(str(rejection))
            if not is_the_places_fault:
                break
        return None

    def _needed_packages(self) -> set[str]:
        """Return the packages that bring the culprits in, and those that the canary imports when it passes."""
        names: set[str] = set()
        for case in self.cases:
            names |= arrival_of(case.key, self.catalogue).names
            seen = self.verdicts.log.last(case.remedy.cause.edge.passing) if case.remedy else None
            if seen:
                names.update(seen.loaded or ())
        return names

    def _combinations(self, place: Place) -> Iterator[list[Choice]]:
        """Yield every culprit's best choice, then every culprit's next, and so on."""
        per_case = [self._choices(case, place) for case in self.cases]
        if all(per_case):
            for rank in range(max(map(len, per_case))):
                yield [choices[min(rank, len(choices) - 1)] for choices in per_case]

    def _choices(self, case: Case, place: Place) -> list[Choice]:
        remedy = case.remedy
        if not remedy:
            return [Choice(FixForm.REMOVAL, case.removal)] if case.removal else []
        keys = [remedy.cause.key, *(move.key for move in [*remedy.moves, *remedy.back, *remedy.forward])]
        arrivals = {key: arrival_of(key, self.catalogue) for key in keys}
        goes_forward = self.asked == "forward" and bool(remedy.forward)
        written = [move.key for move in (remedy.forward if goes_forward else remedy.back) if move.good]
        lead = arrivals[written[0] if written else remedy.cause.key]
        asked = "auto" if self.asked == "forward" and not goes_forward else self.asked
        return Forms(remedy, self.catalogue, arrivals, case.exact_pins, habit_of(place, lead)).choices(asked)

    def _verify(self, attempt: _Attempt) -> VerifiedEdit:
        choices = attempt.choices
        edits = self._edited(attempt)
        request = self._request(edits, attempt)
        resolution = self._resolve(request)
        tested = [move for choice in choices for move in choice.moves]
        if resolution:
            self._require_bad_releases_gone(resolution, choices)
            mix = mix_resolved_to(resolution, tested, self.catalogue, lambda: self._unedited(request))
        elif any(limit.only_if_named for choice in choices for limit in choice.limits):
            raise Rejected("the files could not be resolved here, so the companions have to be named in the edit")
        else:
            mix = self._bad.reverting(tested)
        try:
            mix = mix.having(build_tools_resolved_to(edits, tested, self.catalogue, self.checker))
        except Unresolvable as error:
            raise Rejected(" ".join(str(error).split())) from None
        self._require_nothing_dragged(mix, choices)
        self._require_pass(mix)
        return VerifiedEdit(edits, request.roots, choices, mix, resolution)

    def _edited(self, attempt: _Attempt) -> Edits:
        edits = Edits()
        try:
            for case, choice in zip(self.cases, attempt.choices, strict=True):
                if choice.form is FixForm.REMOVAL:
                    edit.remove_entries(edits, attempt.place, case.key.name)
                    continue
                annotation = annotation_for(case, choice, attempt.parts)
                for path in attempt.place:
                    root = file_for(edits, path, choice.limits[0].arrival)
                    edit.put(edits, root, choice.limits, self.checker.target.applies, annotation)
        except CannotEdit as error:
            raise _Ineffective(str(error)) from None
        except Contradiction as error:
            raise Rejected(str(error)) from None
        return edits

    def _request(self, edits: Edits, attempt: _Attempt) -> Request:
        roots, parts = attempt.place, attempt.parts
        arrivals = [choice.limits[0].arrival for choice in attempt.choices if choice.limits]
        arrivals = [arrival for arrival in arrivals if not arrival.for_builds]
        entries = [entry for editor in edits.with_includes(roots) for entry in editor.entries()]
        asked = {entry.name for entry in entries if not entry.is_constraint}
        also = set()
        for arrival in arrivals:
            if not arrival.names & asked:  # a file that only constrains reaches nothing by itself
                also |= {
                    package.name for package in self._bad.installed if package.name in arrival.names and not package.url
                }
        moves = [move for choice in attempt.choices for move in choice.moves]
        return Request(
            edits,
            roots,
            prefer=self._bad,
            watch=sorted(arrival.name for arrival in arrivals),
            also=sorted(also),
            extras=parts.extras,
            groups=parts.groups,
            published=any(edits.open(root).publishes(arrival) for root in roots for arrival in arrivals),
            tested=[move.good for move in moves if move.good and not move.key.builds],
        )

    def _resolve(self, request: Request) -> Resolution | None:
        """Resolve the edited files. Return None if what brings the culprits in does not resolve here, edited or not."""
        try:
            resolution = self.checker.resolve(request)
        except Unresolvable as error:
            if self._unedited(request):
                raise Rejected(f"the edited files do not resolve: {' '.join(str(error).split())}") from None
            return None
        if resolution.left_out and not all(name in resolution.packages for name in request.watch):
            return None
        return resolution

    def _unedited(self, request: Request) -> Resolution | None:
        try:
            return self.checker.resolve(replace(request, edits=Edits(), watch=()))
        except Unresolvable:
            return None

    def _require_bad_releases_gone(self, resolution: Resolution, choices: Sequence[Choice]) -> None:
        for case, choice in zip(self.cases, choices, strict=True):
            has_to_go = any(move.key == case.key and not move.good for move in choice.moves)
            if has_to_go and case.key.name in resolution.packages:
                raise Rejected(f"the edited files still bring in {case.key.name}")
            if not choice.safe:
                continue
            for version in sorted(resolution.reachable.get(choice.safe.name, ())):
                if not choice.safe.is_met_by(Package(choice.safe.name, version)):
                    raise _Ineffective(f"the edited files can still lead to {choice.safe.name} {version}")

    def _require_nothing_dragged(self, mix: Mix, choices: Sequence[Choice]) -> None:
        """Reject a move to a later release if that resolves to one which takes other packages along."""
        foreseen = {move.key for choice in choices for move in choice.moves}
        dragged = [change.key.name for change in self._bad.changes_to(mix) if change.key not in foreseen]
        if dragged and not all(choice.may_drag for choice in choices):
            raise Rejected(f"a later release would take {', '.join(dragged)} along")

    def _require_pass(self, mix: Mix) -> None:
        moved = ", ".join(_spelled(change.key.name, change.bad) for change in self._bad.changes_to(mix))
        if not moved:
            raise _Ineffective("the edited files still resolve to BAD")
        tester = Tester(self.verdicts, self.judge)
        if not tester.known(mix):
            if not self.runs_left:
                raise Rejected(f"the edit resolves to {moved}, on which the canary has not run")
            self.runs_left -= 1
        reading = tester.test(mix)
        if reading.verdict is not Verdict.PASS:
            raise Rejected(f"the edit resolves to {moved}, on which the canary does not pass: {reading.message}")


def annotation_for(case: Case, choice: Choice, parts: Parts) -> Annotation | None:
    """Complete the comment's record with all that `recheck` has to install and to free."""
    if choice.form is FixForm.FORWARD:
        return None  # an ordinary upgrade, with no pin to take out later
    record = case.annotation.record
    moved = dict.fromkeys(move.key.name for move in choice.moves if move.good)
    options = dict(record.options)
    for name, values in ("extra", parts.extras), ("group", parts.groups):
        if values:
            options[name] = (*options.get(name, ()), *values)
    companions = tuple(name for name in moved if name != record.package)
    return replace(case.annotation, record=replace(record, companions=companions, options=options))


def _spelled(name: str, package: Package | None) -> str:
    return f"{name} {package.label}" if package else f"no {name}"
