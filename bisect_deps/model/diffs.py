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
        good, bad = (package.label if package else None for package in (change.good, change.bad))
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
