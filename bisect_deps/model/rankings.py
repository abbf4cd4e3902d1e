"""The changes in order of suspicion, as the user reads them. Field names are the JSON keys, and both are public."""

from __future__ import annotations

from dataclasses import dataclass, field


@dataclass(frozen=True)
class RankedChange:
    package: str
    good: str | None
    bad: str | None
    likely_first_bad: str | None  # None where nothing picks a release
    weight: float  # its share of the suspicion, from 0 to 1
    reasons: list[str]  # the most telling first


@dataclass(frozen=True)
class Ranking:
    """A guess from the failure's text and the releases' files. It proves nothing."""

    suspects: list[RankedChange]  # the likeliest first
    notes: list[str] = field(default_factory=list)
