"""Sides that are not files: an instant, or one release. A file of the same name comes first."""

from __future__ import annotations

import os
import re
from datetime import datetime, timezone

from bisect_deps.model.errors import BisectError
from bisect_deps.model.packages import Package, normalise, parse_version
from bisect_deps.snapshots.requirement_lines import NAME
from bisect_deps.snapshots.spoken_times import is_spoken_time, parse_spoken_time
from bisect_deps.snapshots.words import names_file_or_branch

_INSTANT = re.compile(
    r"""
    (?P<day> \d{4}-\d\d-\d\d )
    (?:
        [T ] (?P<time> \d\d:\d\d (?::\d\d)? )
        (?: [.,] (?P<fraction>\d+) )?
        [ ]? (?: Z | UTC | (?P<zone_hours>[+-]\d\d) (?: :? (?P<zone_minutes>\d\d) )? )?
    )?
    """,
    re.VERBOSE | re.IGNORECASE,
)
_RELEASE = re.compile(rf"(?P<name>{NAME})(?:\[(?P<extras>[\w, .-]*)\])?\s*==\s*(?P<version>\S+)")  # lib[fast]==1.0
_MICROSECOND_DIGITS = 6


def is_instant(side: str) -> bool:
    if side == "now" or _INSTANT.fullmatch(side):  # even where a nightly build has left a tag of this name
        return not os.path.exists(side)
    return is_spoken_time(side) and not names_file_or_branch(side)


def note_on_instant(text: str, instant: datetime) -> str | None:
    """Say how a time was understood, unless it can be read in only one way."""
    if text == "now" or _INSTANT.fullmatch(text):
        return None
    return f"{text!r} is taken as {instant:%Y-%m-%dT%H:%M:%SZ}"


def parse_instant(text: str, now: datetime) -> datetime:
    """Return an instant in UTC. A time without a zone is in UTC, whatever this machine's zone is."""
    if text == "now":
        return now
    match = _INSTANT.fullmatch(text)
    if not match and is_spoken_time(text):
        return parse_spoken_time(text, now)
    if not match:
        examples = "2026-09-10, 2026-09-10T01:16:00Z, '3 days ago' or now"
        raise BisectError(f"{text!r} is not an instant: write it as {examples}")
    time = match["time"] or "00:00"
    zone = f"{match['zone_hours'] or '+00'}:{match['zone_minutes'] or '00'}"
    # Python 3.10 reads only fractions of three or six digits.
    microseconds = (match["fraction"] or "").ljust(_MICROSECOND_DIGITS, "0")[:_MICROSECOND_DIGITS]
    try:
        instant = datetime.fromisoformat(f"{match['day']}T{time}{zone}")
        return instant.replace(microsecond=int(microseconds)).astimezone(timezone.utc)
    except (ValueError, OverflowError) as error:
        raise BisectError(f"{text!r} is not an instant: {error}; write it as 2026-09-10T01:16:00Z") from None


def parse_release(side: str) -> Package | None:
    """Return the release that a side such as `lib==1.0` names, or None for any other side."""
    match = _RELEASE.fullmatch(side)
    if not match or os.path.exists(side):
        return None
    version = parse_version(match["version"])
    if not version:
        return None
    extras = re.findall(r"[\w.-]+", match["extras"] or "")
    return Package(normalise(match["name"]), str(version), extras=frozenset(map(normalise, extras)))
