"""The two mixes that a search runs between."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from bisect_deps.model.packages import Change, Key, Mix


@dataclass(frozen=True)
class Sides:
    good: Mix
    bad: Mix
    good_name: str = "GOOD"
    bad_name: str = "BAD"

    @classmethod
    def around(cls, mix: Mix, name: str) -> Sides:
        """Make the sides for trials that vary one mix."""
        return cls(mix, mix, name, name)

    def __iter__(self) -> Iterator[Mix]:
        return iter((self.good, self.bad))

    @cached_property
    def changes(self) -> tuple[Change, ...]:
        return tuple(self.good.changes_to(self.bad))

    def last_with(self, key: Key) -> Mix:
        """Return BAD if it has this package, and otherwise GOOD."""
        if self.bad.get(key):
            return self.bad
        return self.good

    def change(self, key: Key) -> Change:
        return Change(self.good.get(key), self.bad.get(key))
