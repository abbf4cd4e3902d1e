"""Finds the lines of a log that may matter, and strips what CI systems put before them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from bisect_deps.textfile import ANSI

BLOCK = 1 << 16  # how much of a log is searched at a time

_STAMP = r"(?P<stamp>\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d)(?:[.,]\d+)?(?:Z|[+-]00:?00)?"  # 2026-09-10T01:16:56.123Z
_PREFIX = re.compile(
    rf"""
    \ufeff?
    (?: [^\t]*\t [^\t]*\t \ufeff? (?=\d{{4}}-) )?   # `gh run view --log`: job, step
    (?: \[?{_STAMP}\]? (?:\ \d\d[OE]\+?)? \ ?       # GitHub Actions, GitLab, Buildkite
      | \[\d\d:\d\d:\d\d\]\                         # Jenkins
    )?
    (?: section_(?:start|end):\d+:\S+\s* )?         # GitLab
    (?: \#\d+\ \d+\.\d+\  | \ ?=>\ =>\ \#\          # Docker BuildKit,
      | \d+\.\d{{1,3}}\                             # which repeats the end of a failed step with only the seconds
    )?
    """,
    re.VERBOSE,
)
# A line is only read if it holds one of these, or is a row of a table.
_KEYWORDS = (
    "==", " @ ", "-e ", ".whl", "nstall", "satisfied", "Updating", "Downgrading", "Removing", "Python", "Package",
    "freeze", "virtualenv", "Collecting ", "Obtaining ", "Processing ", "Downloading ", "Using cached ", " to commit ",
    "Building wheels", "Looking in ", "error", "ERROR", "Failed to ", "No solution", "PEP517", " output]", "non-zero",
)  # fmt: skip


@dataclass(frozen=True)
class LogLine:
    text: str  # keeps its indentation
    stamp: str | None

    @property
    def instant(self) -> datetime | None:
        if not self.stamp:
            return None
        try:
            return datetime.fromisoformat(f"{self.stamp}+00:00")
        except ValueError:
            return None


def line_end(text: str, position: int) -> int:
    """Return the position just past the line that holds this one."""
    newline = text.find("\n", position)
    if newline < 0:
        return len(text)
    return newline + 1


def starts_of_keyword_lines(text: str) -> list[int]:
    """Return where the lines that hold a keyword start. This is far quicker than reading each line of a long log."""
    starts = set()
    for keyword in _KEYWORDS:
        hit = text.find(keyword)
        while hit >= 0:
            starts.add(text.rfind("\n", 0, hit) + 1)
            hit = text.find(keyword, line_end(text, hit))
    return sorted(starts)


def bare_lines(raw: str) -> Iterator[LogLine]:
    """Yield a line without colours and CI prefixes. A carriage return starts a line of its own."""
    clean = ANSI.sub("", raw).replace("\xa0", " ").replace("\0", "")
    for part in clean.split("\r"):
        prefix = _PREFIX.match(part)
        assert prefix, "every part of it is optional"
        if text := part[prefix.end() :].rstrip():
            yield LogLine(text, prefix["stamp"])
