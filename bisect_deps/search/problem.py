"""What goes into a search."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime

from bisect_deps.model.packages import Key, Package
from bisect_deps.model.sides import Sides


@dataclass(frozen=True)
class Waypoint:
    """A stop on the way from GOOD to BAD: an instant, or a release as of its upload."""

    instant: datetime | None = None
    release: Package | None = None


@dataclass(frozen=True)
class Problem:
    sides: Sides
    together: tuple[frozenset[str], ...] = ()  # packages that move as one, though no metadata says so
    held: frozenset[str] = frozenset()  # packages that must not move
    waypoints: tuple[Waypoint, ...] = ()
    quick: bool = False  # stop at the package
    lean: bool = False  # stop once the release is proven and the fix verified
    guesses: bool = False  # GOOD need not run if a guess proves right
    include_yanked: bool = False
    yanked_since_bad: tuple[Package, ...] = ()  # releases to give a BAD that does not show the failure
    needed_by: str | None = None  # the consumer, where the user names it
    asks_for_edit: bool = False  # so the earliest fixed release is worth a run
    asks_for_forward: bool = False  # so a newer consumer is worth runs even if its files show nothing
    prereleases: bool = False  # the user allows them for every package
    every_cause: bool = False  # go on however many causes there are

    @property
    def declared_groups(self) -> list[frozenset[Key]]:
        return [frozenset(Key(name) for name in names) for names in self.together]
