"""What a metric is called, and how far a culprit moves it."""

from __future__ import annotations

import math
import re
import statistics

from bisect_deps.model.packages import Mix
from bisect_deps.model.results import MetricShift
from bisect_deps.search.answers import Cause
from bisect_deps.search.judges.plain import Judge

_CAPTURING_GROUP = re.compile(r"(?<!\\)\((?!\?)|\(\?P<")
# An escape, a class, a count or the opening of another group, such as `\s`, `[ :]`, `{2}` or `(?i)`.
_NOT_LITERAL = re.compile(r"\\.|\[[^\]]*\]|\{[^}]*\}|\(\?[a-zA-Z]*")
_WORD = re.compile(r"[^\W\d][\w@/-]*")


def metric_name(pattern: str) -> str:
    """Return the literal words before the group in a --metric pattern."""
    before = _CAPTURING_GROUP.split(pattern)[0].replace(r"\-", "-")
    return " ".join(_WORD.findall(_NOT_LITERAL.sub(" ", before))) or "the metric"


def metric_shift(pattern: str | None, cause: Cause, judge: Judge) -> MetricShift | None:
    """Return the metric's means on the two mixes of the cause's edge, if both printed one."""
    good, bad = _mean(cause.edge.passing, judge), _mean(cause.edge.failing, judge)
    if not pattern or good is None or bad is None:
        return None
    return MetricShift(metric_name(pattern), good, bad)


def _mean(mix: Mix, judge: Judge) -> float | None:
    values = [reading.value for reading in judge.usable(mix) if reading.value is not None]
    if not values or not all(map(math.isfinite, values)):
        return None
    return statistics.mean(values)  # `fmean` overflows on the largest numbers
