"""Finds what a compiler, a linter or Sphinx objects to. They go on after an error, so their first one tells most."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from bisect_deps.evidence.failures.volatile import steady

_FILE = r"\S+\.[A-Za-z]\w*"
_ONE_LINE = (
    # gcc, clang, mypy and Meson: `x.c:2:34: error: ...`. nvcc: `x.cu(2): error: ...`. pyright: `a.py:2:3 - error: ...`
    re.compile(rf"(?<!\S){_FILE}(?:(?::\d+)+|\(\d+\))(?::| -) (?P<complaint>(?i:fatal error|error): .*)"),
    # Cython: `y.pyx:2:25: undeclared name not builtin: long`
    re.compile(r"^\S+\.(?:pyx|pxd|pxi):\d+:\d+: (?!note:|warning:)(?P<complaint>.*)"),
    # ruff, flake8 and pylint: `a.py:1:8: F401 ...`
    re.compile(rf"^{_FILE}:\d+:\d+: (?P<complaint>[A-Z]+\d+:? .*)"),
    # The linker.
    re.compile(r": (?P<complaint>(?:undefined reference to|multiple definition of|cannot find -l).*)"),
)
# ruff and rustc name the place on the next line: ` --> a.py:1:8`
_PLACE_BELOW = re.compile(r"--> (?P<place>.+:\d+:\d+)")
_NOT_AN_ERROR = ("warning", "note", "help", "info")
# The complaint is on the next line.
_HEADING = re.compile(r"CMake Error at .*:|Warning, treated as error:")
_SPHINX_FAILED_ON_WARNINGS = "build finished with problems"
_SPHINX_WARNING = re.compile(r"(?:^|: )(?P<complaint>(?:WARNING|ERROR|CRITICAL): .*)")
_PARALLEL_BUILD = re.compile(r"ninja: build stopped|Waiting for unfinished jobs")
_MANY = 20


@dataclass(frozen=True)
class Diagnostic:
    text: str
    complaint: str  # the text without its place, which moves from release to release


def diagnostics(lines: Sequence[str]) -> list[Diagnostic]:
    """Return those in these stripped lines, in their order."""
    patterns = list(_ONE_LINE)
    if any(line.startswith(_SPHINX_FAILED_ON_WARNINGS) for line in lines):
        patterns.append(_SPHINX_WARNING)
    found = [_diagnostic(line, below, patterns) for line, below in zip(lines, [*lines[1:], ""], strict=False)]
    return [diagnostic for diagnostic in found if diagnostic]


def most_telling(found: Sequence[Diagnostic], lines: Sequence[str], *, is_cut: bool) -> Diagnostic:
    """Return the first, unless another run of the same mix might show another one first."""
    if is_cut and len(found) > _MANY:
        return found[-1]
    if any(_PARALLEL_BUILD.search(line) for line in lines):
        return min(found, key=lambda diagnostic: steady(diagnostic.complaint))
    return found[0]


def _diagnostic(line: str, below: str, patterns: Sequence[re.Pattern[str]]) -> Diagnostic | None:
    if _HEADING.fullmatch(line):
        return Diagnostic(f"{line} {below}", below)
    for pattern in patterns:
        if match := pattern.search(line):
            return Diagnostic(line, match["complaint"])
    arrow = _PLACE_BELOW.fullmatch(below)
    if arrow and not line.startswith(_NOT_AN_ERROR):
        return Diagnostic(f"{arrow['place']}: {line}", line)
    return None
