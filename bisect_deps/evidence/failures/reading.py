"""Finds what ended a run: an exception, or else a line that speaks of an error."""

from __future__ import annotations

import re

from bisect_deps.evidence.failures.exceptions import Raised
from bisect_deps.evidence.failures.pytest_reports import pytest_chains
from bisect_deps.evidence.failures.tracebacks import last_traceback_chain
from bisect_deps.evidence.failures.volatile import steady

_LONGEST_LINE = 2000
_LONGEST_LAST_WORDS = 300
# How far from the end of the output the last words may be.
_TAIL_CHARACTERS = 8000
_TAIL_LINES = 30

# A warning, with the indented source that Python prints below it.
_WARNING = re.compile(r"^.*warning.*\n( .*\n)?", re.MULTILINE | re.IGNORECASE)
_ERROR_WORD = re.compile(r"(?i)error|fail|fatal|panic|abort|exception|cannot|not found|mismatch|segmentation")


def exception_chain(output: str) -> list[Raised]:
    """Return the exception that ended the run, led by those that caused it."""
    lines = [line[:_LONGEST_LINE].rstrip() for line in re.split(r"\r?\n|\r", output)]
    if failed_tests := pytest_chains(lines):
        # Tests may run in any order, so the choice between several failures must not depend on it.
        return min(failed_tests, key=lambda chain: steady(chain[-1].text))
    return last_traceback_chain(lines)


def last_words(output: str) -> str:
    """Return the last line that speaks of an error, or else the last that is no warning."""
    tail = _WARNING.sub("", output[-_TAIL_CHARACTERS:])
    lines = [line.strip()[:_LONGEST_LAST_WORDS] for line in tail.splitlines() if line.strip()]
    if not lines:
        return ""
    for line in reversed(lines[-_TAIL_LINES:]):
        if _ERROR_WORD.search(line):
            return line
    return lines[-1]
