"""Ranks the changes from a reported failure and the releases' files, with no run."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

from bisect_deps.commands.parts.invocation import Invocation
from bisect_deps.commands.parts.own_code import own_code
from bisect_deps.commands.parts.reported import reported_command, reported_failure
from bisect_deps.commands.parts.trials import Groundwork
from bisect_deps.evidence.clues import LOST_NAME, NEW_MESSAGE, find_clues
from bisect_deps.evidence.failures import error_marks
from bisect_deps.evidence.locating import locate
from bisect_deps.evidence.reasons import reasons_for
from bisect_deps.evidence.runs import FailedRun, RunWithFiles
from bisect_deps.evidence.suspects import Evidence
from bisect_deps.installs.contents import Contents
from bisect_deps.installs.metadata import Requirements
from bisect_deps.installs.store import Store
from bisect_deps.model import releases
from bisect_deps.model.clues import Clue
from bisect_deps.model.diffs import ListedChange
from bisect_deps.model.observations import Observation, Stage
from bisect_deps.model.options import Options
from bisect_deps.model.packages import Change, Key, Package
from bisect_deps.model.rankings import RankedChange
from bisect_deps.model.sides import Sides
from bisect_deps.model.snapshots import Snapshot
from bisect_deps.report.suspects_table import first_guesses
from bisect_deps.search.weights import Suspicion, weigh_steps
from bisect_deps.sides.comparing import new_failed_install
from bisect_deps.sides.resolving import Resolver

NO_CLUE = "nothing in the failure points at this package, so only the size of its version step counts"


def announce_suspects(
    invocation: Invocation, groundwork: Groundwork, sides: Sides, good: Snapshot, bad: Snapshot
) -> None:
    """Tell the top suspects before a bisection's first run, if a log or --error gives a clue."""
    reported = ReportedFailure.of(invocation.options, good, bad)
    if not reported.text.strip() or not sides.changes:
        return
    invocation.announcer.working("reading the failure")
    # Only the favourite's releases are compared, since the search will want those files too.
    ranked = Ranker(groundwork.store, groundwork.resolver, sides, reported).ranked(with_release=1)
    if with_clues := [each for each in ranked if each.reasons != [NO_CLUE]]:
        for line in first_guesses(with_clues):
            invocation.announcer.note_in_passing(line)


@dataclass(frozen=True)
class ReportedFailure:
    text: str
    command: str
    stage: Stage
    good_text: str  # the errors that GOOD's log shows, and that ended nothing

    @classmethod
    def of(cls, options: Options, good: Snapshot, bad: Snapshot) -> ReportedFailure:
        text, stage = reported_failure(options, bad), Stage.CANARY
        if failed_install := new_failed_install(good, bad):
            stage = Stage.INSTALL
            if failed_install.package:  # as the output of a trial's failed install starts
                text = f"{failed_install.package}== does not install\n{text}"
        return cls(text, options.canary or reported_command(options, bad), stage, good.error_output)

    def as_run(self, listings: dict[str, Contents], stdlib: str) -> FailedRun:
        seen = Observation(self.stage, exit_code=1, output=self.text)
        return FailedRun(seen, listings, stdlib, error_marks(self.good_text))


class Ranker:
    def __init__(self, store: Store, resolver: Resolver, sides: Sides, reported: ReportedFailure) -> None:
        self._store = store
        self._resolver = resolver
        self._sides = sides
        before, after = store.contents(sides.good), store.contents(sides.bad)
        self.unread = [change for change in sides.changes if _lacks_files(change, before, after)]
        self._evidence = self._gather(reported, before, after)

    def ranked(self, with_release: int) -> list[RankedChange]:
        """Rank every change. A release is guessed for the first few only, since that takes downloads."""
        changes = self._sides.changes
        clues = {change.key: self._clues_of(change) for change in changes}
        suspicion = Suspicion(changes, clues)
        ranked: list[RankedChange] = []
        for change in sorted(changes, key=lambda change: -suspicion.weight([change.key])):
            release = None
            if len(ranked) < with_release:
                release = self._likely_first_bad(change, clues[change.key])
            reasons = reasons_for(self._evidence.suspect(change), self._evidence, clues[change.key])
            listed = ListedChange.of(change)
            weight = round(suspicion.weight([change.key]), 4)
            ranked.append(RankedChange(listed.package, listed.good, listed.bad, release, weight, reasons or [NO_CLUE]))
        return ranked

    def _clues_of(self, change: Change) -> set[Clue]:
        found = find_clues(change, self._evidence)
        # Beside a release that cannot be read, one that can would seem to have gained or lost every name.
        if change in self.unread:
            found -= {LOST_NAME, NEW_MESSAGE}
        return found

    def _gather(self, reported: ReportedFailure, before: dict[str, Contents], after: dict[str, Contents]) -> Evidence:
        bad = self._sides.bad
        requirements = Requirements(self._store, self._resolver.target.markers(), self._sides)

        def requirements_of(name: str) -> list[str]:
            return [need.name for need in requirements.needs(bad.by_key[Key(name)], after[name])]

        failed = reported.as_run(after, self._resolver.python.stdlib)
        return Evidence(failed, RunWithFiles(None, before), own_code(reported.command, failed), requirements_of)

    def _likely_first_bad(self, change: Change, clues: Collection[Clue]) -> str | None:
        """Return the release in which the files changed as the error would have it, or else an outsize step."""
        if not change.good or not change.bad:
            return ListedChange.of(change).bad
        route = [change.good, *self._between(change), change.bad]
        position = None
        if LOST_NAME in clues or NEW_MESSAGE in clues:
            position = locate(self._evidence.failed.terms, len(route), lambda at: self._fetch(route[at]))
        if position is not None:
            return route[position].label
        steps = weigh_steps(route, None)
        if max(steps) > sum(steps) / 2:
            return route[steps.index(max(steps)) + 1].label
        return None

    def _between(self, change: Change) -> list[Package]:
        ends = change.good, change.bad
        if any(end and end.url for end in ends):
            return []
        eligible = releases.eligible(
            self._resolver.releases.for_change(change),
            prereleases=self._resolver.allows_prereleases or any(map(releases.is_prerelease, ends)),
            yanked=self._resolver.options.include_yanked,
        )
        return [release.package for release in releases.between(eligible, change)]

    def _fetch(self, package: Package) -> Contents | None:
        fetched = self._store.fetch([package]).get(package)
        if isinstance(fetched, Contents):
            return fetched
        return None


def _lacks_files(change: Change, before: Collection[str], after: Collection[str]) -> bool:
    if change.key.builds:
        return False
    name = change.key.name
    return bool(change.good and name not in before) or bool(change.bad and name not in after)
