"""When to ask an index again: after a few short pauses of ours, or when its `Retry-After` says."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import datetime, timezone
from email.utils import parsedate_to_datetime

LONGEST_WAIT = 120  # seconds for one page, summed over all that the index asks for
_SHORTEST_WAIT = 1  # second, so that `Retry-After: 0` uses the limit up too


class Outage(Exception):
    """A request failed in a way that may pass."""

    def __init__(self, cause: str, status: int | None = None, wait: float | None = None) -> None:
        super().__init__(cause)
        self.status = status
        self.wait = wait  # the seconds that the index asked for


def asked_wait(headers: Mapping[str, str]) -> float | None:
    """Return the seconds that `Retry-After` asks for, as a number or a date. Return None if it is neither."""
    value = headers.get("retry-after", "").strip()
    if value.isascii() and value.isdigit():
        return max(float(value), _SHORTEST_WAIT)
    then = _parse_date(value)
    if not then:
        return None
    now = _parse_date(headers.get("date", "")) or datetime.now(timezone.utc)  # the server's clock may differ from ours
    return max((then - now).total_seconds(), _SHORTEST_WAIT)


def _parse_date(text: str) -> datetime | None:
    try:
        date = parsedate_to_datetime(text)
    except (ValueError, OverflowError):
        return None
    return date.replace(tzinfo=date.tzinfo or timezone.utc)
