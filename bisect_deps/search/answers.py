"""What comes out of a search."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from bisect_deps.model.packages import Change, Key, Mix, Need, Package, Release, TextEnum
from bisect_deps.model.readings import Signature, Verdict
from bisect_deps.model.sides import Sides
from bisect_deps.search.judges.plain import Judge

CONTRADICTION = "the verdicts contradict each other, so the canary is probably flaky; try --flaky"


@dataclass(frozen=True)
class Edge:
    """Two tested mixes: one passes, and one fails with the signature in question."""

    passing: Mix
    failing: Mix

    @property
    def changes(self) -> list[Change]:
        return self.passing.changes_to(self.failing)

    def change(self, key: Key) -> Change:
        return Change(self.passing.get(key), self.failing.get(key))


@dataclass(frozen=True)
class Setback:
    """A newer release of the consumer that gets past a cause's failure, only for the canary to fail in another way."""

    consumer: Package
    mix: Mix  # in which it ran
    failure: Signature


@dataclass(frozen=True)
class Cause:
    """An edge that crosses one lockstep group, and no release that could be tested."""

    key: Key  # the group's lead, which is the package that we name
    edge: Edge
    signature: Signature
    untested: tuple[Release, ...] = ()  # the releases left between the edge's two
    named: bool = False  # the failure itself points at the lead
    alone: Mix | None = None  # GOOD plus this cause and its partners, if that was seen to fail
    partners: tuple[Key, ...] = ()  # the other causes without which this one does not fail
    tests: tuple[str, ...] = ()  # those that it breaks, where each test's outcome is on record
    otherwise: tuple[Mix, ...] = ()  # those that hold one of `untested` and fail in another way, in the same order
    behind_it: tuple[Cause, ...] = ()  # causes that require this one, so that their edges start at its failure
    setback: Setback | None = None  # met in the search for a way forward

    @property
    def change(self) -> Change:
        return self.edge.change(self.key)

    @property
    def first_failing(self) -> Mix | None:
        """The mix with the release right after the last good one, if that fails in another way."""
        if self.otherwise and self.untested and self.otherwise[0].get(self.key) == self.untested[0].package:
            return self.otherwise[0]
        return None

    @property
    def undecided(self) -> tuple[Release, ...]:
        """The releases before the edge's failing one at which this very failure may begin."""
        packages = [release.package for release in self.untested]
        for mix in reversed(self.otherwise):
            package = mix.get(self.key)
            if package and package in packages:
                return self.untested[packages.index(package) + 1 :]
        return self.untested

    @property
    def names(self) -> frozenset[str]:
        """The packages of its group."""
        return frozenset(change.key.name for change in self.edge.changes)

    @property
    def lead_is_guess(self) -> bool:
        """Whether the group holds other packages, and no clue chose this one from among them."""
        return len(self.names) > 1 and not self.named


@dataclass(frozen=True)
class LaterRelease:
    """A release past BAD, and how it did."""

    package: Package
    verdict: Verdict
    mix: Mix  # in which it ran


@dataclass(frozen=True)
class Forcing:
    """A new release, and the requirement that keeps it from being installed with one of GOOD's."""

    release: Package
    given_up: Package
    requirer: Package  # one of the two
    need: Need


@dataclass(frozen=True)
class Remedy:
    """What to do about one cause."""

    cause: Cause
    moves: tuple[Change, ...]  # `good` is what to install in place of `bad`; the cause's own move comes first
    moves_with: tuple[Key, ...]  # what has to be reverted with the cause
    later: tuple[LaterRelease, ...] = ()  # oldest first
    back: tuple[Change, ...] = ()  # the moves that revert the cause, which are `moves` unless those go to `fixed_in`
    forward: tuple[Change, ...] = ()  # moves to a consumer that has adapted, its own first, if they were seen to pass
    companions_follow: bool = True  # a cap on the culprit alone makes a resolver do all of `back`
    forcing: Forcing | None = None  # where the cause is a downgrade

    @property
    def newest(self) -> LaterRelease | None:
        return self.later[-1] if self.later else None

    @property
    def fixed_in(self) -> Package | None:
        """The earliest release past BAD that was seen to pass."""
        for tried in self.later:
            if tried.verdict is Verdict.PASS:
                return tried.package
        return None

    @property
    def moves_to_fix(self) -> bool:
        """Whether `moves` go to `fixed_in`. They do only if that drags no other package along."""
        return self.fixed_in is not None and any(move.good == self.fixed_in for move in self.moves)


@dataclass(frozen=True)
class HarmfulClash:
    """Two packages ship one path, and the verdict depends on whose copy stays."""

    edge: Edge
    path: str
    harmful: str
    harmless: str
    without: Mix | None = None  # BAD without the harmful package, if that was seen to pass


class Ending(TextEnum):
    FOUND = "found"
    GOOD_FAILS = "good-fails"
    BAD_PASSES = "bad-passes"
    ALIKE = "alike"  # the sides' runs cannot be told apart
    IDENTICAL = "identical"  # the sides hold the same files
    STUCK = "stuck"


@dataclass(frozen=True)
class Answer:
    ending: Ending
    sides: Sides  # a fallback's, if that is where the answer was found
    judge: Judge  # whose verdicts the answer rests on
    reason: str | None = None
    remedies: tuple[Remedy, ...] = ()
    clash: HarmfulClash | None = None
    fixed: Mix | None = None  # BAD with the remedies, if the canary passed on it
    suspects: tuple[Change, ...] = ()
    shown_by: Mix | None = None  # the mix whose output shows `reason`
    confidence: float | None = None


class Stuck(Exception):
    """The verdicts prove nothing more."""

    def __init__(self, reason: str, suspects: Iterable[Change]) -> None:
        super().__init__(reason)
        self.reason = reason
        self.suspects = tuple(suspects)


class Blocked(Stuck):
    """A change brings the failure in question, and what it requires already fails in another way."""

    def __init__(self, step: Edge, in_front: Mix) -> None:
        super().__init__("the suspect requires a release that fails in another way", step.changes)
        self.step = step  # from the other failure to the one in question
        self.in_front = in_front  # the first mix with the other failure
