"""Names the failure in a report of pytest's that is too long to be kept whole.

Only the end of a run's output is kept, and how much of it varies. So do the tests whose details are left, but the short
summary at the very end stays the same.
"""

from __future__ import annotations

import re

from bisect_deps.evidence.failures.pytest_reports import is_test_heading
from bisect_deps.evidence.failures.volatile import steady

ALWAYS_KEPT = 60_000  # characters at the end of the output
# `FAILED test_app.py::test_one - KeyError: 'a'`. Where the line is too narrow, the error is cut or left out.
_SUMMARY = re.compile(r"(?:FAILED|ERROR) (?P<test>\S+\.py\b.*?)(?: - (?P<error>.+))?")


def summarised_failure(output: str) -> str | None:
    """Return one failure from the summary, or None if the details of all failures are sure to have been kept."""
    if len(output) <= ALWAYS_KEPT:
        return None
    _half_line, *lines = output[-ALWAYS_KEPT:].splitlines()
    summary = [match for line in lines if (match := _SUMMARY.fullmatch(line.rstrip()))]
    detailed = [line for line in lines if is_test_heading(line)]
    if len(detailed) >= len(summary):
        return None
    # Tests may run in any order, so the choice must not depend on it.
    if errors := [match["error"] for match in summary if match["error"]]:
        return min(errors, key=steady)
    return min(f"{match['test']} failed" for match in summary)
