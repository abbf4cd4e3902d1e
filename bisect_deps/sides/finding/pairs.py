"""The pairs of sides that a project's files and history suggest, in the order in which to try them."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from pathlib import Path

from bisect_deps.sides.finding import history
from bisect_deps.sides.finding.history import Past
from bisect_deps.sides.finding.locks import spelled_at
from bisect_deps.sides.revisions import date_of

DAYS_BACK = (1, 7, 30, 90, 365)
NOW = "now"


@dataclass(frozen=True)
class Pair:
    good: str
    bad: str
    why: str | None = None  # where the user did not give both
    if_unresolvable: Pair | None = None  # takes its place


def pairs_of_locks(locks: Sequence[Path], *, can_resolve: bool) -> Iterator[Pair]:
    """Compare a lock with its earlier self. Where it has not just changed, compare it with the newest releases."""
    for past in _recent_past():
        for lock in history.differing(past, locks)[:1]:
            yield _lock_against(past, lock)
    lock = locks[0]
    name = os.path.relpath(lock)
    if can_resolve:
        yield Pair(name, NOW, f"{name} has no recent change, so it is compared with the newest releases")
    earlier = history.before_last_change(lock)
    if earlier and history.differing(earlier, [lock]):
        yield _lock_against(earlier, lock)


def pairs_of_dates(files: Sequence[Path]) -> Iterator[Pair]:
    """Compare the newest releases with those of ever earlier days. `files` hold the requirements."""
    for past in filter(None, [history.head(), history.merge_base()]):
        yield from _if_requirements_differ(past, files)
    if head := history.head():
        start, origin = date_of(head.commit), "the last commit"
        yield Pair(f"{start:%Y-%m-%dT%H:%M:%SZ}", NOW, "no lock is compared, and GOOD is the last commit's date")
    else:
        start, origin = datetime.now(timezone.utc), "today, since there is no commit"
    if parent := history.parent():
        yield from _if_requirements_differ(parent, files)
    for days in DAYS_BACK:
        day = (start - timedelta(days)).replace(hour=0, minute=0, second=0, microsecond=0)
        span = "a day" if days == 1 else f"{days} days"
        yield Pair(f"{day:%Y-%m-%d}", NOW, f"GOOD is {span} before {origin}", _with_requirements_of(day))


def _recent_past() -> list[Past]:
    return list(filter(None, [history.head(), history.merge_base(), history.parent()]))


def _lock_against(past: Past, lock: Path) -> Pair:
    name = os.path.relpath(lock)
    return Pair(spelled_at(past.commit, lock), name, f"{name} differs from that of {past.description}")


def _if_requirements_differ(past: Past, files: Sequence[Path]) -> Iterator[Pair]:
    for file in history.differing(past, files)[:1]:
        yield Pair(past.commit, NOW, f"{os.path.relpath(file)} differs from that of {past.description}")


def _with_requirements_of(day: datetime) -> Pair | None:
    """Return the pair for a day on which today's requirements could not be met, as after a floor was raised."""
    past = history.last_before(day)
    if not past:
        return None
    return Pair(past.commit, NOW, f"GOOD is {past.description}, with its own requirements")
