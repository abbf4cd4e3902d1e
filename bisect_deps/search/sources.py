"""All that the search asks of the world."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from bisect_deps.model.clues import Clue
from bisect_deps.model.events import Listener
from bisect_deps.model.packages import Change, Key, Mix, Need, Package, Release
from bisect_deps.model.readings import Signature
from bisect_deps.model.results import Consumer
from bisect_deps.model.runs import Run, RunLog
from bisect_deps.model.sides import Sides
from bisect_deps.search.answers import Answer
from bisect_deps.search.problem import Waypoint

Clues = Mapping[Key, Collection[Clue]]


class VerdictSource(Protocol):
    @property
    def log(self) -> RunLog: ...

    @property
    def jobs(self) -> int:
        """How many trials can run at once."""

    def next_run(self, mixes: Sequence[Mix], sides: Sides, only: tuple[str, ...] = ()) -> Run:
        """Keep these mixes running, the first ones first, and cancel all others. Log the next run, and return it.

        `only` narrows the canary to these tests.
        """

    def stop(self) -> None:
        """Cancel every trial, and wait until they have ended."""

    def expect(self, packages: Sequence[Package]) -> None:
        """Hear of releases that later trials may need."""


class PackageSource(Protocol):
    def needs_of(self, packages: Sequence[Package]) -> Mapping[Package, Sequence[Need] | None]:
        """Return each package's needs, with None for one that cannot be fetched."""

    def releases_of(self, change: Change) -> Sequence[Release]:
        """Return the releases of this change's package that the interpreter can install, oldest first."""

    def newest_suiting(self, releases: Sequence[Package], settled: Mapping[Key, Package | None]) -> Package | None:
        """Return the newest of a package's releases that resolves with the settled packages, or None if unknown.

        The releases are oldest first, and none of them is fetched. A settled None is a package that must be absent.
        """

    def requirers(self, side: Mix, name: str) -> list[str]:
        """Return the names of the side's packages that require this one."""


class EvidenceSource(Protocol):
    def clues(self, sides: Sides, failing: Mix, target: Signature, changes: Sequence[Change]) -> Clues:
        """Return the clues that the failing mix's run gives about each change."""

    def first_bad_looking(self, failing: Mix, target: Signature, releases: Sequence[Package]) -> int | None:
        """Return the position of the first of these releases whose files look like the failure's cause."""

    def consumer(self, failing: Mix, target: Signature, culprits: Collection[str]) -> Consumer | None:
        """Return the package that relied on the culprits' old behaviour, as the failing mix's run shows it."""

    def first_adapted_looking(
        self, failing: Mix, target: Signature, culprit: Change, releases: Sequence[Package]
    ) -> int | None:
        """Return the position of the consumer's first release whose files have adapted. BAD's is at position 0."""


class WaypointSource(Protocol):
    def mix_at(self, waypoint: Waypoint, like: Mix) -> Mix | None:
        """Resolve the mix at this waypoint. `like` supplies what resolving does not, such as the project itself."""


class FileSource(Protocol):
    def winners(self, mix: Mix) -> Mapping[str, str]:
        """Return each path that several of the mix's packages ship, with the package whose copy a trial gets."""

    def with_other_winners(self, mix: Mix) -> Sequence[Mix]:
        """Return the mix once for each other package that could win a clash."""

    def ships_libraries(self, mix: Mix) -> bool:
        """Whether the mix's wheels have libraries that a trial puts on the library path."""

    def hides_users_libraries(self, mix: Mix) -> bool:
        """Whether one of those libraries is also on the user's own library path."""


@dataclass(frozen=True)
class Sources:
    verdicts: VerdictSource
    packages: PackageSource
    evidence: EvidenceSource
    waypoints: WaypointSource
    files: FileSource
    listener: Listener
    fails_as_reported: Callable[[Run], bool] = lambda run: False
    on_proven: Callable[[Answer], None] = lambda answer: None  # hears the answer before the runs that only add to it
