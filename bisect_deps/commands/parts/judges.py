"""Chooses how a bisection's runs are judged."""

from __future__ import annotations

from functools import partial

from bisect_deps.model.options import Options
from bisect_deps.search.judges.metric import MetricJudge
from bisect_deps.search.judges.noisy import NoisyJudge
from bisect_deps.search.judges.plain import MakeJudge
from bisect_deps.search.judges.suite import SuiteJudge


def judge_for(options: Options) -> MakeJudge:
    if options.metric:
        return MetricJudge
    if options.flaky:
        return NoisyJudge
    return partial(SuiteJudge, narrows=not options.whole_suite)
