"""Sides that are not files: an instant, or one release."""

from __future__ import annotations

import os
import re
from datetime import datetime, timezone

from bisect_deps.model.errors import BisectError
from bisect_deps.model.packages import Package, normalise, parse_version
from bisect_deps.snapshots.reading import NAME

_INSTANT = re.compile(
    r"(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d(?::\d\d)?)(?:[.,](\d+))? ?(?:Z|UTC|([+-]\d\d):?(\d\d))?)?", re.I
)


def is_instant(side: str) -> bool:
    return (side == "now" or bool(_INSTANT.fullmatch(side))) and not os.path.exists(side)


def parse_instant(text: str, now: datetime) -> datetime:
    """In UTC, whatever this machine's time zone."""
    if text == "now":
        return now
    try:
        if not (match := _INSTANT.fullmatch(text)):
            raise ValueError("write it as 2026-09-10, 2026-09-10T01:16:00Z or now")
        day, time, fraction, hours, minutes = match.groups()
        instant = datetime.fromisoformat(f"{day}T{time or '00:00'}{hours or '+00'}:{minutes or '00'}")
        return instant.replace(microsecond=int((fraction or "").ljust(6, "0")[:6])).astimezone(timezone.utc)
    except (ValueError, OverflowError) as error:
        raise BisectError(f"{text!r} is not an instant: {error}") from None


def parse_release(side: str) -> Package | None:
    match = re.fullmatch(rf"({NAME})(?:\[([\w, .-]*)\])?\s*==\s*(\S+)", side)
    if not match or os.path.exists(side) or not (version := parse_version(match[3])):
        return None
    extras = frozenset(map(normalise, re.findall(r"[\w.-]+", match[2] or "")))
    return Package(normalise(match[1]), str(version), extras=extras)
