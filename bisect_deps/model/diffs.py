"""What differs between two sides, as the user reads it. Field names are the JSON keys, and both are public."""

from __future__ import annotations

from dataclasses import dataclass, field

from bisect_deps.model.packages import Change, ChangeKind


@dataclass(frozen=True)
class ListedChange:
    package: str
    change: ChangeKind
    good: str | None
    bad: str | None

    @classmethod
    def of(cls, change: Change) -> ListedChange:
        good = change.good.label if change.good else None
        bad = change.bad.label if change.bad else None
        return cls(change.either.name, change.kind, good, bad)


@dataclass(frozen=True)
class Difference:
    """Something that differs between the sides and cannot be searched."""

    what: str
    good: str | None
    bad: str | None


@dataclass(frozen=True)
class Diff:
    changes: list[ListedChange]
    unsearched: list[Difference] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
