"""Enters the failure that the user reports into the log, as evidence and as a stand-in for a run of BAD."""

from __future__ import annotations

from collections.abc import Callable

from bisect_deps.evidence.logged_failures import fails_alike, logged_error
from bisect_deps.model.observations import Observation, Stage
from bisect_deps.model.packages import Mix
from bisect_deps.model.readings import FailureKind, Reading, Signature, Verdict
from bisect_deps.model.runs import Origin, Run, RunLog


def enter_report(log: RunLog, bad: Mix, red: str, green: str) -> Callable[[Run], bool]:
    """Return the test of whether a run fails as reported. Only an exception that `green` lacks counts as a report."""
    logged = logged_error(red, green)
    if not logged:
        return lambda run: False
    reading = Reading(Verdict.FAIL, Signature(FailureKind.EXCEPTION, logged.text, logged.text))
    log.report = Run(bad, Observation(Stage.CANARY, exit_code=1, output=red), reading, Origin.REPORTED)
    return lambda run: fails_alike(red, logged, all_errors_of(run.observation))


def all_errors_of(seen: Observation) -> str:
    """Return each test's traceback, and then the run's output, of which only the end is kept."""
    tracebacks = [test.traceback for test in seen.suite.failed] if seen.suite else []
    return "\n".join([*reversed(tracebacks), seen.output])
