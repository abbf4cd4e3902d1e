"""The tests that the search did not count."""

from __future__ import annotations

from bisect_deps.model.packages import Mix
from bisect_deps.report.text import counted
from bisect_deps.search.answers import Answer


def already_failing(answer: Answer) -> list[str]:
    """Return the tests that fail on GOOD, and also on BAD or with the fix."""
    since = _failing(answer, answer.sides.bad) | _failing(answer, answer.fixed)
    return sorted((_failing(answer, answer.sides.good) & since) - answer.judge.flaky_tests())


def notes_on_tests(answer: Answer) -> list[str]:
    """Say which other tests were set aside, and why."""
    judge = answer.judge
    flaky = judge.flaky_tests()
    notes = [f"{test} is flaky, and was set aside: it both passed and failed on one mix" for test in sorted(flaky)]
    unreached = sorted(_failing(answer, answer.fixed) - _failing(answer, answer.sides.good) - flaky)
    if unreached:
        notes.append(
            f"set aside, though failing with the fix, since GOOD never ran them: {counted(len(unreached), 'test')}, "
            f"the first of which is {unreached[0]}"
        )
    return notes


def _failing(answer: Answer, mix: Mix | None) -> set[str]:
    reading = answer.judge.verdict(mix) if mix else None
    if not reading or not reading.tests:
        return set()
    return set(reading.tests.failed)
