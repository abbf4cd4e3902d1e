"""The two lines of a pin's comment that are for people."""

from __future__ import annotations

import os
import re

from bisect_deps.model.pins import Pin
from bisect_deps.model.results import Culprit
from bisect_deps.pins.comment import MARKER, Record

_REMOVE_CAP = "# Remove this cap when "
_REMOVE_PIN = "# Remove this pin when "
REMOVAL = (_REMOVE_CAP, _REMOVE_PIN)  # how the second line may start
_LONGEST_PROSE = 240
_LONGEST_NAME = 110  # of a test or metric, so that room is left for what follows
_ELLIPSIS = "..."


def lines_for(culprit: Culprit, record: Record) -> list[str]:
    """Return the comment's three lines: what broke, when the pin may go, and the record."""
    return ["# " + _prose(_what_broke(culprit)), _when_it_may_go(culprit, record), record.line]


def _what_broke(culprit: Culprit) -> str:
    version = culprit.named_release or culprit.bad or "missing"
    release = f"{culprit.package} {version}"
    if published := culprit.named_release_published:
        release += f" ({published:%Y-%m-%d})"
    if forced_by := culprit.forced_by:
        release += f" and older, which {forced_by.package} {forced_by.version} forces"
    if culprit.first_failing_error:  # the tests and the metric are those of a later release
        return f"{release}: {culprit.first_failing_error}"
    if metric := culprit.metric:
        return f"{release} moves {_clipped(metric.name, _LONGEST_NAME)} from {metric.good:.10g} to {metric.bad:.10g}"
    if culprit.tests:
        return f"{release} breaks {_tests(culprit.tests)}: {culprit.error}"
    return f"{release}: {culprit.error}"


def _tests(tests: list[str]) -> str:
    """Name the first test, and count the others."""
    portable = tests[0].replace(os.getcwd() + os.sep, "")  # a test's parameter can be an absolute path
    first = _clipped(portable, _LONGEST_NAME)
    if len(tests) == 1:
        return first
    if len(tests) == 2:
        return f"{first} and 1 other test"
    return f"{first} and {len(tests) - 1} other tests"


def _when_it_may_go(culprit: Culprit, record: Record) -> str:
    forward = culprit.forward
    limit = record.pins[0] if record.pins else Pin(culprit.package)
    is_cap = "<" in limit.specifier
    if forward and limit.name == forward.package and not is_cap:  # the edit is the way forward itself
        return _REMOVE_PIN + _prose(f"nothing can resolve to {forward.package}<{forward.version} any more.")

    condition = f"{culprit.remove_when}."
    if is_cap and culprit.fixed_in:
        condition = f"you can move to {culprit.package}>={culprit.fixed_in}, which has the fix."
    opening = _REMOVE_CAP if is_cap else _REMOVE_PIN
    line = opening + _prose(condition)
    if forward and not (forward.package in condition and forward.version in condition):
        line += " " + _prose(f"The way forward is {forward.package}>={forward.version}.")
    return line


def _clipped(text: str, longest: int) -> str:
    if len(text) > longest:
        return text[: longest - len(_ELLIPSIS)] + _ELLIPSIS
    return text


def _prose(text: str) -> str:
    """Make any text into one line that stays a plain comment in every kind of file."""
    printable = "".join(character if character.isprintable() else " " for character in text)
    line = " ".join(printable.split())
    line = line.replace(MARKER, "# bisect-deps -")
    line = re.sub(r"coding([:=])", r"coding \1", line)  # pip reads `coding: x` in a file's first lines as its encoding
    return _clipped(line, _LONGEST_PROSE).rstrip("\\ ")  # a last backslash would join the next line


def is_prose_about(line: str, package: str) -> bool:
    """Whether a line reads as one that we write, or that an earlier release wrote, about this package."""
    return line.lstrip().startswith((*REMOVAL, f"# {package} "))
