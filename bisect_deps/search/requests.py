"""What the search asks of whoever drives it. Each docstring says what to send back."""

from __future__ import annotations

from collections.abc import Generator
from dataclasses import dataclass
from datetime import datetime
from typing import Any, TypeVar

from bisect_deps.model.packages import Change, Mix, Package


@dataclass(frozen=True)
class Run:
    """Keep these mixes running, the first ones first, and cancel all others. Send the next (mix, Reading)."""

    mixes: tuple[Mix, ...]


@dataclass(frozen=True)
class Describe:
    """Send each package's needs as a mapping, with None for one that cannot be fetched."""

    packages: tuple[Package, ...]


@dataclass(frozen=True)
class ListReleases:
    """Send the releases of this change's package that the interpreter can install, oldest version first."""

    change: Change


@dataclass(frozen=True)
class GatherClues:
    """Send the clues that the failing mix's run gives about each change, by key."""

    failing: Mix
    changes: tuple[Change, ...]


@dataclass(frozen=True)
class LocateClue:
    """Send the position of the first of these releases whose files look like the failure's cause, or None."""

    failing: Mix
    packages: tuple[Package, ...]


@dataclass(frozen=True)
class Waypoint:
    """A stop on the way from GOOD to BAD: an instant, or a release as of its upload."""

    instant: datetime | None
    release: Package | None = None


@dataclass(frozen=True)
class Resolve:
    """Send the mix at this waypoint, or None if nothing resolves there."""

    waypoint: Waypoint


@dataclass(frozen=True)
class Prefetch:
    """These may be needed soon. Send nothing."""

    packages: tuple[Package, ...]


@dataclass(frozen=True)
class Progress:
    """An estimate for the user. Send nothing."""

    suspects: int
    runs_left: int


Request = Run | Describe | ListReleases | GatherClues | LocateClue | Resolve | Prefetch | Progress
Value = TypeVar("Value")
Steps = Generator[Request, Any, Value]
