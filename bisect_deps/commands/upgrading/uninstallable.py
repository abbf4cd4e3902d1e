"""Keeps an upgrade clear of new releases that cannot be installed here, since no canary can run on those.

Such a release does not build when the tool locks it, or has wheels only for other platforms or Pythons.
"""

from __future__ import annotations

import re
from dataclasses import dataclass

from bisect_deps.commands.parts.invocation import Invocation
from bisect_deps.commands.parts.trials import Groundwork
from bisect_deps.commands.upgrading.locks import side_of
from bisect_deps.index.resolving import Unresolvable
from bisect_deps.installs.contents import Broken, Unavailable
from bisect_deps.installs.metadata import Requirements
from bisect_deps.model.caps import cap_below
from bisect_deps.model.packages import Change, ChangeKind, Mix, normalise
from bisect_deps.model.pins import Pin
from bisect_deps.model.results import Culprit, FixForm
from bisect_deps.pins import edit
from bisect_deps.pins.checking.upgrading import Upgraded, Upgrader
from bisect_deps.pins.editor import Arrival
from bisect_deps.pins.edits import Edits
from bisect_deps.pins.forms import Choice
from bisect_deps.pins.holding import Draft, places_to_hold
from bisect_deps.pins.limits import Annotation, Limit
from bisect_deps.pins.recording import record_for, recorded_options

_FAILED_BUILD = re.compile(r"Failed to (?:download and )?build `([\w.-]+)==([^`]+)`")
_NO_WHEEL = "no wheels with a matching"


@dataclass(frozen=True)
class _Obstacle:
    change: Change  # from the old lock's release to the one that cannot be installed
    why: str


@dataclass(frozen=True)
class InstallableUpgrade:
    invocation: Invocation
    groundwork: Groundwork
    upgrader: Upgrader
    old: Mix

    def draft(self) -> Draft:
        """Upgrade, cap a release that is in the way, and so on until none is."""
        edits = Edits()
        met: list[_Obstacle] = []
        choices: dict[str, Choice] = {}
        while True:
            try:
                upgraded = self.upgrader.upgrade(edits)
                obstacle = self._without_a_wheel(upgraded)
                if not obstacle or obstacle in met:  # if a cap did not help, the fetch of the sides says what is wrong
                    break
            except Unresolvable as refusal:
                obstacle = self._that_did_not_build(refusal)
                if not obstacle or obstacle in met:
                    raise
            met.append(obstacle)
            choices[obstacle.change.key.name] = self._cap(edits, obstacle)
        oldest = {each.change.key.name: each for each in met}
        for name, each in oldest.items():
            assert each.change.bad
            self.invocation.announcer.note(f"{name} is held below {each.change.bad.version}: {each.why}")
        return Draft(edits, list(choices.values()), upgraded)

    def _without_a_wheel(self, upgraded: Upgraded) -> _Obstacle | None:
        new = side_of(self.invocation, self.groundwork, upgraded.locks).mix
        moved = {each.bad: each for each in self.old.changes_to(new) if each.bad and _is_newer_release(each)}
        for package, outcome in self.groundwork.store.fetch(moved).items():
            if isinstance(outcome, Unavailable) and _NO_WHEEL in outcome.message:
                return _Obstacle(moved[package], "it has no wheel for this platform and Python")
        return None

    def _that_did_not_build(self, refusal: Unresolvable) -> _Obstacle | None:
        """Return the release that the tool could not build, if it does not build for a trial either."""
        named = _FAILED_BUILD.search(str(refusal))
        if not named or not (locked := self.old.named(normalise(named[1]))):
            return None
        release = locked.at(named[2])
        change = Change(locked, release)
        if _is_newer_release(change) and isinstance(self.groundwork.store.fetch([release])[release], Broken):
            return _Obstacle(change, "it does not build")
        return None

    def _cap(self, edits: Edits, obstacle: _Obstacle) -> Choice:
        options, groundwork = self.invocation.options, self.groundwork
        good, bad = obstacle.change.good, obstacle.change.bad
        assert good and bad
        arrival = self._arrival_of(bad.name)
        limit = Limit(Pin(bad.name, cap_below(bad.version)), Pin(good.name, f"=={good.version}"), arrival)
        culprit = Culprit(
            package=bad.name,
            change=ChangeKind.UPGRADED,
            good=good.version,
            bad=bad.version,
            error=obstacle.why,
            first_bad=bad.version,
            remove_when=f"the canary passes with {bad.name}>={bad.version}",
        )
        recorded = recorded_options(options, groundwork.host.interpreter.markers["python_version"])
        record = self.invocation.redactor.everywhere(record_for(culprit, [limit.pin], recorded, None))
        for place in places_to_hold(arrival, self.upgrader, options)[:1]:
            for path in place:
                edit.put(edits, path, [limit], groundwork.resolver.target.applies, Annotation(culprit, record))
        return Choice(FixForm.CAP, [obstacle.change], [limit])

    def _arrival_of(self, name: str) -> Arrival:
        """Say how the package gets into the old lock."""
        requirements = Requirements(self.groundwork.store, self.groundwork.resolver.target.markers(), [self.old])
        found: set[str] = set()
        queue = [name]
        while queue:
            new = set(requirements.requirers(self.old, queue.pop())) - found
            found |= new
            queue += new
        return Arrival(name, frozenset(found - {name}))


def _is_newer_release(change: Change) -> bool:
    return change.kind is ChangeKind.UPGRADED and not change.either.url
