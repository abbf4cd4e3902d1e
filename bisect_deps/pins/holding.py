"""Writes the limits that hold an upgrade's culprits back, and has the lock upgraded under them."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from bisect_deps.index.resolving import Unresolvable
from bisect_deps.model.options import Options
from bisect_deps.model.packages import Key
from bisect_deps.pins import edit
from bisect_deps.pins.arrivals import arrival_of
from bisect_deps.pins.checking.upgrading import Upgraded, Upgrader
from bisect_deps.pins.editor import Arrival, CannotEdit
from bisect_deps.pins.edits import Edits
from bisect_deps.pins.forms import Choice, Forms
from bisect_deps.pins.installed_parts import Parts
from bisect_deps.pins.limits import Contradiction
from bisect_deps.pins.places import Place, file_for, habit_of, places_for
from bisect_deps.pins.survey import Applies
from bisect_deps.pins.verifying import Case, Rejected, annotation_for
from bisect_deps.search.answers import Remedy
from bisect_deps.search.catalogue import Catalogue


@dataclass(frozen=True)
class Draft:
    """An upgrade that the canary has yet to judge."""

    edits: Edits
    choices: Sequence[Choice]  # one for each hold in the edits
    upgraded: Upgraded


@dataclass(frozen=True)
class Holder:
    upgrader: Upgrader
    options: Options
    catalogue: Catalogue
    applies: Applies

    def hold(self, draft: Draft, cases: Sequence[Case]) -> Draft:
        """Add holds for these culprits, or raise Rejected. Of those that fail only together, one is enough."""
        held: set[Key] = set()
        for case in sorted(cases, key=lambda case: len(_remedy_of(case).back)):
            if held.isdisjoint(_remedy_of(case).cause.partners):
                draft = self._hold_one(draft, case)
                held.add(case.key)
        return draft

    def _hold_one(self, draft: Draft, case: Case) -> Draft:
        reasons = []
        for place in places_to_hold(arrival_of(case.key, self.catalogue), self.upgrader, self.options):
            for choice in self._choices(case, place):
                try:
                    return self._with_choice(draft, case, choice, place)
                except (CannotEdit, Contradiction, Unresolvable, Rejected) as error:
                    reasons.append(" ".join(str(error).split()))
        why = "; ".join(dict.fromkeys(reasons)) or "no limit in the files that the lock is made from keeps it out"
        raise Rejected(f"{case.key.name} broke the canary, and cannot be held back: {why}")

    def _choices(self, case: Case, place: Place) -> list[Choice]:
        # The upgrade took the newest release that the files allow, so the only way is back.
        remedy = _remedy_of(case)
        remedy = replace(remedy, moves=remedy.back, later=())
        limited = [move.key for move in remedy.back if move.good]
        if not limited:
            return []
        arrivals = {move.key: arrival_of(move.key, self.catalogue) for move in remedy.back}
        forms = Forms(remedy, self.catalogue, arrivals, case.exact_pins, habit_of(place, arrivals[limited[0]]))
        choices = forms.choices(self.options.fix or "auto")
        if self.options.together and not remedy.companions_follow:  # no resolver knows of that tie
            return [choice for choice in choices if not any(limit.only_if_named for limit in choice.limits)]
        return choices

    def _with_choice(self, draft: Draft, case: Case, choice: Choice, place: Place) -> Draft:
        edits = draft.edits.copy()
        for path in place:
            root = file_for(edits, path, choice.limits[0].arrival)
            edit.put(edits, root, choice.limits, self.applies, annotation_for(case, choice, Parts()))
        upgraded = self.upgrader.upgrade(edits)
        safe = choice.safe
        for package in upgraded.releases:
            if safe and package.name == safe.name and not safe.is_met_by(package):
                raise Rejected(
                    f"with a limit in {', '.join(map(str, place))}, the lock still has {package.requirement}"
                )
        return Draft(edits, [*draft.choices, choice], upgraded)


def places_to_hold(arrival: Arrival, upgrader: Upgrader, options: Options) -> list[Place]:
    """Return each place on its own, and then all at once, since locks that ignore each other need a limit each."""
    sources = tuple(os.path.relpath(source) for source in upgrader.sources)
    lock = os.path.relpath(upgrader.locks[0].path)
    places = places_for([arrival], replace(options, requirements=sources), lock)
    of_the_locks: list[Path] = [place[0] for place in places if str(place[0]) in sources]
    if len(of_the_locks) > 1:
        places.append(of_the_locks)
    return places


def _remedy_of(case: Case) -> Remedy:
    assert case.remedy  # only a file clash has none, and an upgrade does not look for those
    return case.remedy
