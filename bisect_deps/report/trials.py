"""Runs, as the user reads them."""

from __future__ import annotations

from bisect_deps.model.readings import Verdict
from bisect_deps.model.results import Trial
from bisect_deps.model.runs import Origin, Run
from bisect_deps.model.sides import Sides
from bisect_deps.report.mixes import describe_mix
from bisect_deps.report.text import counted
from bisect_deps.search.judges.plain import Judge


def describe_trial(run: Run, sides: Sides, judge: Judge) -> Trial:
    reading = judge.read(run.reading)
    verdict = reading.compared_with(judge.bads_failure)
    if run.origin is Origin.REPORTED:
        verdict = Verdict.FAIL
    if verdict is Verdict.PASS and reading.verdict is Verdict.FAIL:  # BAD's first test passes, and another does not
        verdict = Verdict.OTHER_FAILURE
    description = describe_mix(run.mix, sides)
    if verdict is Verdict.PASS and _ran_no_test(run):
        verdict = Verdict.SKIP
        description += f" ({counted(len(run.only), 'test')} only, but no test ran)"
    elif run.only:
        description += f" ({counted(len(run.only), 'test')} only)"
    return Trial(
        changes=sorted({change.key.name for change in sides.good.changes_to(run.mix)}),
        verdict=verdict,
        reused=run.origin is Origin.JOURNAL,
        seconds=round(run.observation.seconds, 3),
        install_seconds=round(run.observation.install_seconds, 3),
        log=run.observation.log,
        description=description,
        error=reading.message,
        value=reading.value,
        gpus=run.observation.gpus,
        origin=run.origin,
    )


def _ran_no_test(run: Run) -> bool:
    """Whether the canary was narrowed to some tests, and its runner ran none."""
    if not run.only:
        return False
    tests = run.reading.tests
    return not tests or not (tests.passed or tests.failed or any(map(tests.went_well, run.only)))
