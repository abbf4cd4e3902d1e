"""Gathers the values that `evidence/` reads: observations, listings, requirements and the canary's source."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass

from bisect_deps.evidence.clues import find_clues
from bisect_deps.evidence.consumers import find_consumer
from bisect_deps.evidence.locating import locate
from bisect_deps.evidence.runs import FailedRun, RunWithFiles
from bisect_deps.evidence.suspects import Evidence
from bisect_deps.installs.contents import Contents
from bisect_deps.installs.metadata import Requirements
from bisect_deps.installs.plans import Planner
from bisect_deps.installs.store import Store
from bisect_deps.model.clues import Clue
from bisect_deps.model.events import Listener
from bisect_deps.model.packages import Change, Key, Mix, Package
from bisect_deps.model.results import Consumer
from bisect_deps.model.runs import RunLog
from bisect_deps.model.sides import Sides
from bisect_deps.trials.journal.fingerprint import named_paths

_MOST_CHARACTERS_OF_A_SCRIPT = 200_000


@dataclass(eq=False)
class RunEvidence:
    log: RunLog
    planner: Planner
    store: Store
    requirements: Requirements
    canary: str
    stdlib: str
    listener: Listener

    def __post_init__(self) -> None:
        self._located: dict[tuple[Mix, tuple[Package, ...]], int | None] = {}

    def clues(self, sides: Sides, failing: Mix, changes: Sequence[Change]) -> dict[Key, set[Clue]]:
        """Return the clues that the failing mix's run, beside GOOD's, gives about each change."""
        self.listener.working("reading the failure")
        installed = self.planner.contents(failing)

        def requirements_of(name: str) -> list[str]:
            return [need.name for need in self.requirements.needs(failing.by_key[Key(name)], installed[name])]

        evidence = Evidence(
            failed=self._failed_run(failing),
            good=RunWithFiles(self.log.last(sides.good), self.planner.contents(sides.good)),
            canary_source=_canary_source(self.canary),
            requirements_of=requirements_of,
        )
        return {change.key: find_clues(change, evidence) for change in changes}

    def first_bad_looking(self, failing: Mix, releases: Sequence[Package]) -> int | None:
        """Return the position of the first release whose files look bad. That costs downloads, and no runs."""

        def fetch(position: int) -> Contents | None:
            fetched = self.store.fetch([releases[position]]).get(releases[position])
            return fetched if isinstance(fetched, Contents) else None

        question = failing, tuple(releases)
        if question not in self._located:
            self.listener.working(f"comparing releases of {releases[0].name}")
            self._located[question] = locate(self._failed_run(failing).terms, len(releases), fetch)
        return self._located[question]

    def consumer(self, failing: Mix, culprits: Collection[str]) -> Consumer | None:
        """Return the package that relied on the culprits' old behaviour."""
        return find_consumer(self._failed_run(failing), culprits)

    def _failed_run(self, failing: Mix) -> FailedRun:
        return FailedRun(self.log.most_telling(failing), self.planner.contents(failing), self.stdlib)


def _canary_source(command: str) -> str:
    """Return the command, followed by the scripts that it names."""
    texts = [command]
    for path in named_paths(command):
        if path.endswith((".py", ".sh")):
            with suppress(OSError), open(path, errors="replace") as stream:
                texts.append(stream.read(_MOST_CHARACTERS_OF_A_SCRIPT))
    return "\n".join(texts)
