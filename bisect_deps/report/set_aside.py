"""The tests that the search did not count."""

from __future__ import annotations

from bisect_deps.model.packages import Mix
from bisect_deps.search.answers import Answer


def already_failing(answer: Answer) -> list[str]:
    """Return the tests that fail on GOOD, and also on BAD or with the fix."""
    since = _failing(answer, answer.sides.bad) | _failing(answer, answer.fixed)
    return sorted((_failing(answer, answer.sides.good) & since) - answer.judge.flaky_tests())


def _failing(answer: Answer, mix: Mix | None) -> set[str]:
    reading = answer.judge.verdict(mix) if mix else None
    if not reading or not reading.tests:
        return set()
    return set(reading.tests.failed)
