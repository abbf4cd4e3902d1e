"""What goes into a search, and what comes out."""

from __future__ import annotations

from dataclasses import dataclass

from bisect_deps.model.packages import Change, Mix, Package, Release, TextEnum
from bisect_deps.model.readings import Signature
from bisect_deps.search.requests import Waypoint

CONTRADICTION = "the verdicts contradict each other, so the canary is probably flaky; try --flaky"


@dataclass(frozen=True)
class Problem:
    good: Mix
    bad: Mix
    together: tuple[frozenset[str], ...] = ()
    held: frozenset[str] = frozenset()
    waypoints: tuple[Waypoint, ...] = ()
    quick: bool = False
    include_yanked: bool = False


@dataclass(frozen=True)
class Edge:
    """Two tested mixes: one passes, one fails with the signature in question."""

    passing: Mix
    failing: Mix

    @property
    def changes(self) -> list[Change]:
        return self.passing.changes_to(self.failing)

    def change(self, key: str) -> Change:
        return Change(self.passing.get(key), self.failing.get(key))


@dataclass(frozen=True)
class Cause:
    key: str  # the lead of the lockstep group that the edge crosses
    edge: Edge
    signature: Signature
    untested: tuple[Release, ...] = ()  # the releases left between the edge's two
    named: bool = False  # the failure itself points at the lead
    alone: Mix | None = None  # GOOD plus this cause and its partners, if that was seen to fail
    partners: tuple[str, ...] = ()

    @property
    def change(self) -> Change:
        return self.edge.change(self.key)


@dataclass(frozen=True)
class Remedy:
    """What to do about one cause."""

    cause: Cause
    moves: tuple[Change, ...]  # `good` is what to install in place of `bad`; the cause's own move comes first
    moves_with: tuple[str, ...]
    newest: Package | None = None  # a release past BAD that was tried
    newest_passes: bool | None = None


class Ending(TextEnum):
    FOUND = "found"
    GOOD_FAILS = "good-fails"
    BAD_PASSES = "bad-passes"
    ALIKE = "alike"
    STUCK = "stuck"


@dataclass(frozen=True)
class Answer:
    ending: Ending
    reason: str | None = None
    remedies: tuple[Remedy, ...] = ()
    fixed: Mix | None = None  # BAD with the remedies, if the canary passed on it
    suspects: tuple[Change, ...] = ()
    shown_by: Mix | None = None  # the mix whose output shows `reason`
    confidence: float | None = None


class Stuck(Exception):
    """The verdicts prove nothing more."""

    def __init__(self, reason: str, suspects: list[Change]) -> None:
        super().__init__(reason)
        self.reason, self.suspects = reason, tuple(suspects)
