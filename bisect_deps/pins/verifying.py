"""Finds an edit that works: the files resolve, no bad release is within reach, and the canary passes on the result."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from bisect_deps.index.resolving import Unresolvable, Wanted, compile_lock
from bisect_deps.model.packages import Change, Key, Mix, Package
from bisect_deps.model.pins import Pin
from bisect_deps.model.readings import Verdict
from bisect_deps.model.releases import release_of
from bisect_deps.model.results import FixForm
from bisect_deps.pins import edit
from bisect_deps.pins.arrivals import arrival_of
from bisect_deps.pins.checking.checker import Checker, Request, Resolution
from bisect_deps.pins.edit import Annotation, Contradiction
from bisect_deps.pins.editor import Arrival, CannotEdit
from bisect_deps.pins.edits import Edits
from bisect_deps.pins.forms import Choice, Forms
from bisect_deps.pins.places import Place, for_build_constraints, habit_of
from bisect_deps.pins.survey import entries_for
from bisect_deps.search.answers import Remedy
from bisect_deps.search.catalogue import Catalogue
from bisect_deps.search.judges.plain import Judge
from bisect_deps.search.sources import VerdictSource
from bisect_deps.search.tester import Tester
from bisect_deps.snapshots.resolution import read_resolution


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
            is_the_places_fault = True
            for choices in self._combinations(place):
                try:
                    return self._verify(place, choices)
                except Rejected as rejection:
                    is_the_places_fault &= isinstance(rejection, _Ineffective)
                    if str(rejection) not in self.rejections:
                        self.rejections.append(str(rejection))
            if not is_the_places_fault:
                break
        return None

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
        edits = Edits()
        habit = habit_of(edits, self._file_for(edits, place[0], lead), lead)
        asked = "auto" if self.asked == "forward" and not goes_forward else self.asked
        return Forms(remedy, self.catalogue, arrivals, case.exact_pins, habit).choices(asked)

    def _verify(self, place: Place, choices: Sequence[Choice]) -> VerifiedEdit:
        edits = self._edited(place, choices)
        roots = [path for path in place if path.exists() or edits.open(path).is_changed]
        resolution = self._resolve(edits, roots, choices)
        if resolution:
            self._require_bad_releases_gone(resolution, choices)
            mix = self._bad.swap(self._resolved_moves(resolution, roots, choices))
        else:
            if any(limit.only_if_named for choice in choices for limit in choice.limits):
                raise Rejected("with no resolver to move them, the companions have to be named")
            mix = self._bad.reverting(move for choice in choices for move in choice.moves)
        mix = self._with_build_tools(mix, edits, choices)
        self._require_pass(mix)
        return VerifiedEdit(edits, roots, choices, mix, resolution)

    def _edited(self, place: Place, choices: Sequence[Choice]) -> Edits:
        edits = Edits()
        try:
            for case, choice in zip(self.cases, choices, strict=True):
                for path in place:
                    self._put(edits, path, case, choice)
        except CannotEdit as error:
            raise _Ineffective(str(error)) from None
        except Contradiction as error:
            raise Rejected(str(error)) from None
        return edits

    def _put(self, edits: Edits, path: Path, case: Case, choice: Choice) -> None:
        if choice.form is FixForm.REMOVAL:
            edit.remove_entries(edits, path, case.key.name)
            return
        annotation = None  # a newer consumer is an ordinary upgrade, with no pin to take out later
        if choice.form is not FixForm.FORWARD:
            names = [move.key.name for move in choice.moves if move.good]
            companions = tuple(dict.fromkeys(name for name in names if name != case.annotation.record.package))
            annotation = replace(case.annotation, record=replace(case.annotation.record, companions=companions))
        root = self._file_for(edits, path, choice.limits[0].arrival)
        edit.put(edits, root, choice.limits, self.checker.target.applies, annotation)

    def _file_for(self, edits: Edits, path: Path, arrival: Arrival) -> Path:
        return for_build_constraints(edits, path) if arrival.for_builds else path

    def _resolve(self, edits: Edits, roots: Sequence[Path], choices: Sequence[Choice]) -> Resolution | None:
        """Resolve the edited files. Return None if they have no solution here even without the edit."""
        try:
            return self.checker.resolve(self._request(edits, roots, choices))
        except Unresolvable as error:
            if self._unedited(roots, choices):
                raise Rejected(f"the edited files do not resolve: {' '.join(str(error).split())}") from None
        return None

    def _unedited(self, roots: Sequence[Path], choices: Sequence[Choice]) -> Resolution | None:
        try:
            return self.checker.resolve(self._request(Edits(), roots, choices))
        except Unresolvable:
            return None

    def _request(self, edits: Edits, roots: Sequence[Path], choices: Sequence[Choice]) -> Request:
        arrivals = [limit.arrival for choice in choices for limit in choice.limits[:1] if not limit.arrival.for_builds]
        watch = {arrival.name for arrival in arrivals} | {case.key.name for case in self.cases}
        # A file that only constrains, or that asks for the culprit in an extra which is not chosen, reaches nothing.
        asked = {entry.name for editor in edits.with_includes(roots) for entry in editor.entries() if entry.is_asked}
        also: set[str] = set()
        for arrival in arrivals:
            if not arrival.names & asked:
                also |= {name for name in arrival.names if not _is_local(self._bad.named(name))}
        published = any(edits.open(root).publishes(arrival) for root in roots for arrival in arrivals)
        return Request(edits, roots, self._bad, sorted(watch), also=sorted(also), published=published)

    def _require_bad_releases_gone(self, resolution: Resolution, choices: Sequence[Choice]) -> None:
        for case, choice in zip(self.cases, choices, strict=True):
            name = case.key.name
            if name in self._removed(choice) and name in resolution.packages:
                raise Rejected(f"the edited files still bring in {name}")
            if not choice.safe or choice.limits[0].arrival.for_builds:
                continue
            for version in sorted(resolution.reachable.get(choice.safe.name, ())):
                if not choice.safe.is_met_by(Package(choice.safe.name, version)):
                    raise _Ineffective(f"the edited files can still lead to {choice.safe.name} {version}")

    def _removed(self, choice: Choice) -> set[str]:
        return {move.key.name for move in choice.moves if not move.good}

    def _resolved_moves(
        self, resolution: Resolution, roots: Sequence[Path], choices: Sequence[Choice]
    ) -> dict[Key, Package | None]:
        """Return how the resolution differs from BAD. Packages that the files do not reach stay as they are."""
        tested = {move.key: move.good for choice in choices for move in choice.moves}
        moves: dict[Key, Package | None] = {}
        for key, package in tested.items():
            if not key.builds and package is None and key.name not in resolution.packages:
                moves[key] = None
        for name, resolved in resolution.packages.items():
            key = Key(name)
            in_bad, wished = self._bad.get(key), tested.get(key)
            if resolved.is_local or _is_local(in_bad) or name in self.catalogue.problem.held:
                continue
            if wished and _is_same_release(resolved, wished):
                moves[key] = wished
            elif in_bad and not _is_same_release(resolved, in_bad):
                moves[key] = self._as_the_search_spells(resolved, in_bad)
            elif not in_bad and (wished or self._comes_with_the_edit(name, roots, choices)):
                moves[key] = self._as_the_search_spells(resolved, wished or Package(name))
        return moves

    def _comes_with_the_edit(self, name: str, roots: Sequence[Path], choices: Sequence[Choice]) -> bool:
        """Whether the unedited files lack the package. If not, BAD left it out, as with a group that CI skips."""
        unedited = self._unedited(roots, choices)
        return unedited is None or name not in unedited.packages

    def _as_the_search_spells(self, resolved: Package, like: Package) -> Package:
        """Spell a release so that a mix which the search has run is known again."""
        if resolved.url:
            return resolved
        release = release_of(self.catalogue.releases(like), resolved)
        return release.package if release else like.at(resolved.version)

    def _with_build_tools(self, mix: Mix, edits: Edits, choices: Sequence[Choice]) -> Mix:
        """Give each limited build tool the release that its constraints resolve to."""
        for choice in choices:
            for move in choice.moves:
                if not move.key.builds or not move.good:
                    continue
                entries = [
                    entry for editor in edits.opened for entry in entries_for(editor, move.key.name, for_builds=True)
                ]
                wanted = Wanted(lines=(move.key.name, *(str(entry.requirement) for entry in entries)))
                try:
                    lock = compile_lock(
                        self.checker.uv, self.checker.python, replace(wanted, indexes=move.good.indexes), None
                    )
                except Unresolvable as error:
                    raise Rejected(" ".join(str(error).split())) from None
                resolved = {each.package.name: each.package for each in read_resolution(lock, self.checker.target)}
                mix = mix.having([self._as_the_search_spells(resolved[move.key.name], move.good)])
        return mix

    def _require_pass(self, mix: Mix) -> None:
        moved = ", ".join(_spelled(change.key.name, change.bad) for change in self._bad.changes_to(mix))
        if not moved:
            raise _Ineffective("the edited files still resolve to BAD")
        tester = Tester(self.verdicts, self.judge)
        if not tester.known(mix):
            if not self.runs_left:
                raise Rejected(f"it resolves to {moved}, on which the canary has not run")
            self.runs_left -= 1
        reading = tester.test(mix)
        if reading.verdict is not Verdict.PASS:
            raise Rejected(f"it resolves to {moved}, on which the canary does not pass: {reading.message}")


def _is_local(package: Package | None) -> bool:
    return package is not None and package.is_local


def _is_same_release(resolved: Package, known: Package) -> bool:
    """Whether the versions agree. A resolver may not see the index that a local version such as +cu128 came from."""
    if known.url and resolved.url:
        return resolved.url == known.url or not resolved.url.startswith("git+")
    ours, theirs = resolved.parsed_version, known.parsed_version
    if ours is None or theirs is None:
        return True
    return ours == theirs or (not ours.local and ours.public == theirs.public)


def _spelled(name: str, package: Package | None) -> str:
    return f"{name} {package.label}" if package else f"no {name}"
