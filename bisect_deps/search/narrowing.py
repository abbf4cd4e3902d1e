"""Checks that a failing test can stand for the canary, before and after the search relies on it."""

from __future__ import annotations

from collections.abc import Sequence

from bisect_deps.model.packages import Mix
from bisect_deps.model.readings import Signature, Verdict
from bisect_deps.search.answers import Cause
from bisect_deps.search.hunt import Hunt
from bisect_deps.search.tester import Overturned, Tester

# How often each end of an edge runs, where one test is all that speaks for it.
NARROWED_RUNS = 3
WHOLE_RUNS = 2


def try_alone(hunt: Hunt) -> None:
    """Run the tests in question on both ends of the hunt. If they behave otherwise alone, the judge stops narrowing."""
    tester, target, judge = hunt.tester, hunt.target, hunt.tester.judge
    good, failing = hunt.graph.start, hunt.graph.end
    for mix in failing, good:
        while (only := judge.selection(target)) and not judge.narrowed_verdict(mix, target):
            tester.run(mix, only)
    alone = judge.narrowed_verdict(failing, target)
    if not alone or judge.selection(target):
        return
    if alone.compared_with(target) is Verdict.PASS:  # it needs another test before it, or it is flaky
        _run_until(tester, failing, target, WHOLE_RUNS)
    hunt.sources.listener.note(f"{target.test} behaves otherwise when it runs alone, so trials run the whole canary")


def confirm(hunt: Hunt, causes: Sequence[Cause]) -> None:
    """Repeat the edges that rest on one test of several and on no clue. A flaky test leads to some edge too."""
    tester, target, judge = hunt.tester, hunt.target, hunt.tester.judge
    alike = [failure for failure in judge.failures_on(hunt.graph.end) if failure.message == target.message]
    on_good = judge.verdict(hunt.graph.start)
    is_one_of_several = bool(on_good and on_good.tests and len(on_good.tests.passed) > 1)
    if not target.test or len(alike) > 1 or not is_one_of_several:
        return
    runs = NARROWED_RUNS if judge.selection(target) else WHOLE_RUNS
    for cause in causes:
        if not cause.named:
            _run_until(tester, cause.edge.failing, target, runs)
            _run_until(tester, cause.edge.passing, target, runs)


def _run_until(tester: Tester, mix: Mix, target: Signature, runs: int) -> None:
    """Have the mix run this often. Raise Overturned if the test flips, or can no longer run alone."""
    judge = tester.judge
    only = judge.selection(target)
    while sum(run.only == only for run in judge.log.every_run_of(mix)) < runs:
        tester.run(mix, only)
        if target.test in judge.flaky_tests() or (only and not judge.selection(target)):
            raise Overturned
