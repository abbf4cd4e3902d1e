"""Times as people say them, such as `3 days ago`.

dateparser reads them, but it also finds a time in `may`, `1.2` and `sat 1`, which are likelier to be a branch or a
mistyped file. So it is given only a phrase that holds nothing but words of time, and that says which day it means.
"""

from __future__ import annotations

import re
from datetime import datetime, timezone
from typing import Any

from bisect_deps.model.errors import BisectError

_MONTH = (
    "jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    "|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?"
)
_WEEKDAY = "mon(?:day)?|tue(?:s|sday)?|wed(?:nesday)?|thu(?:rs|rsday)?|fri(?:day)?|sat(?:urday)?|sun(?:day)?"
_UNIT = "(?:second|sec|minute|min|hour|hr|day|week|month|year)s?|[hdw]"
_NUMBER = "an?|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve"
_OTHER_WORD = "ago|last|this|yesterday|today|morning|night|noon|midnight|at|on|of|the|and|[ap]m|st|nd|rd|th|utc|gmt|t|z"
_CLOCK = r"\d:\d\d|\d ?[ap]m\b|\bnoon\b|\bmidnight\b"

_ONLY_WORDS_OF_TIME = re.compile(rf"(?:[\d ,:+./-]|(?:{_MONTH}|{_WEEKDAY}|{_UNIT}|{_NUMBER}|{_OTHER_WORD})(?![a-z]))+")
_ZONE_AFTER_CLOCK = re.compile(rf"((?i:{_CLOCK})) (?![AP]M\b)[A-Z]{{3,5}}\b")  # 10:00 CET
_DOTTED = re.compile(rf"\d+\.(?:{_UNIT})\.ago")  # as git takes it
_RELATIVE = re.compile(r"\bago\b|\byesterday\b|\btoday\b|^last [a-z]|^this morning")
_YEAR_FIRST = re.compile(r"\d{4}[-/](?P<month>\d\d?)[-/](?P<day>\d\d?)")
_YEAR_LAST = re.compile(r"\d\d?[./-]\d\d?[./-]\d{2,4}(?!\d)")
_NAMED_DAY = re.compile(rf"\b(?:{_MONTH})\b.*\d|\d.*\b(?:{_MONTH})\b|\b(?:{_WEEKDAY})\b.*(?:{_CLOCK})")
_LONGEST_PHRASE = 80


def is_spoken_time(text: str) -> bool:
    phrase = _ZONE_AFTER_CLOCK.sub(r"\1", text).lower().strip()
    if phrase in ("yesterday", "today") or _DOTTED.fullmatch(phrase):
        return True
    # No branch has a space in its name.
    if " " not in phrase or len(phrase) > _LONGEST_PHRASE or not _ONLY_WORDS_OF_TIME.fullmatch(phrase):
        return False
    if _YEAR_FIRST.match(phrase) or _YEAR_LAST.match(phrase):
        return bool(re.search(_CLOCK, phrase))
    return bool(_RELATIVE.search(phrase) or _NAMED_DAY.search(phrase))


def parse_spoken_time(text: str, now: datetime) -> datetime:
    """Return the instant in UTC. Where the phrase leaves the year or the week open, it means the latest one."""
    import dateparser  # which is slow to import

    phrase = text.strip()
    if _YEAR_LAST.match(phrase):
        raise BisectError(f"{text!r} may have the day or the month first: write the year first, as in 2026-09-10")
    if _DOTTED.fullmatch(phrase.lower()):
        phrase = phrase.replace(".", " ")
    settings: Any = {
        "RELATIVE_BASE": now.astimezone(timezone.utc).replace(tzinfo=None, microsecond=0),
        "TIMEZONE": "UTC",
        "TO_TIMEZONE": "UTC",
        "RETURN_AS_TIMEZONE_AWARE": True,
        "PREFER_DATES_FROM": "past",
        "PARSERS": ["relative-time", "absolute-time"],
    }
    if not _RELATIVE.search(phrase.lower()):
        settings["PREFER_DAY_OF_MONTH"] = "first"
    try:
        if date := _YEAR_FIRST.match(phrase):  # dateparser would swap a month that is too large with the day
            datetime(int(phrase[:4]), int(date["month"]), int(date["day"]))
        instant = dateparser.parse(phrase, languages=["en"], settings=settings)
    except (ValueError, OverflowError) as error:
        raise BisectError(f"{text!r} is not an instant: {error}; write it as 2026-09-10T01:16:00Z") from None
    if not instant:
        raise BisectError(
            f"{text!r} is no file, and no time that bisect-deps can read: check the path, or write the time as "
            "2026-09-10T01:16:00Z"
        )
    return instant.astimezone(timezone.utc)
