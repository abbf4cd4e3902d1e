"""Finds what ended a run: an exception, or else a tool's diagnostic, or else a line that speaks of an error.

What a passing run prints too is *usual*, and ended nothing. `error_marks` gives the marks by which it is known again.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from pathlib import PurePosixPath

from bisect_deps.evidence.failures.diagnostics import Diagnostic, diagnostics, most_telling
from bisect_deps.evidence.failures.exceptions import Raised
from bisect_deps.evidence.failures.long_reports import ALWAYS_KEPT
from bisect_deps.evidence.failures.pytest_reports import pytest_chains
from bisect_deps.evidence.failures.remarks import without_remarks
from bisect_deps.evidence.failures.tracebacks import traceback_chains
from bisect_deps.evidence.failures.volatile import steady, steady_but_for_numbers

_LONGEST_LINE = 2000
_LONGEST_LAST_WORDS = 300
_TAIL_LINES = 30  # how far from the end of the output the last words may be

_ERROR_WORD = re.compile(r"(?i)error|fail|fatal|panic|abort|exception|cannot|not found|mismatch|segmentation")
# These say only that another program failed, and that program has said why.
_RELAYS = ("CalledProcessError", "CompileError", "LinkError", "DistutilsExecError", "ExecError")


def error_marks(output: str) -> frozenset[str]:
    """Return a mark for each exception and each line about an error in the output."""
    lines = _lines(output)
    marks = {_chain_mark(chain) for chain in pytest_chains(lines) + traceback_chains(lines)}
    marks.update(steady_but_for_numbers(line) for line in lines if _ERROR_WORD.search(line))
    marks.update(steady(diagnostic.complaint) for diagnostic in diagnostics(_stripped(lines)))
    return frozenset(marks)


def exception_chain(output: str, usual: Collection[str] = ()) -> list[Raised]:
    """Return the exception that ended the run, led by those that caused it."""
    lines = _lines(output)
    if failed_tests := _unusual(pytest_chains(lines), usual):
        # Tests may run in any order, so the choice between several failures must not depend on it.
        return min(failed_tests, key=lambda chain: steady(chain[-1].text))
    chains = _unusual(traceback_chains(lines), usual)
    if not chains:
        return []
    if _is_relay(chains[-1]) and _diagnostic(output, usual):
        return []
    telling = [chain for chain in chains if not _is_relay(chain)]
    return (telling or chains)[-1]


def last_words(output: str, usual: Collection[str] = ()) -> str:
    """Return the start of the line that best says what went wrong."""
    return error_line(output, usual).text[:_LONGEST_LAST_WORDS]


def error_line(output: str, usual: Collection[str] = ()) -> Diagnostic:
    """Return a tool's first diagnostic, or else the last line that speaks of an error, or else the last of any kind."""
    if diagnostic := _diagnostic(output, usual):
        return diagnostic
    lines = _lines(output[-ALWAYS_KEPT:])
    own_words = without_remarks(lines)
    if not own_words:
        own_words = [line for line in _stripped(lines) if "warning" not in line.lower()]
    tail = [line for line in own_words[-_TAIL_LINES:] if steady_but_for_numbers(line) not in usual]
    words = _last_about_an_error(tail)
    if not words and tail and not _is_from_a_traceback(tail[-1], lines):
        words = tail[-1]
    return Diagnostic(words, words)


def _last_about_an_error(lines: Sequence[str]) -> str:
    below = ""
    for line in reversed(lines):
        if _ERROR_WORD.search(line):
            if line.endswith(":"):
                return f"{line} {below}".strip()
            return line
        below = line
    return ""


def _is_from_a_traceback(line: str, lines: Sequence[str]) -> bool:
    """Whether it is what is left of a usual traceback, once its frames and its words about errors are gone."""
    chains = traceback_chains(lines)
    if not chains:
        return False
    return "Traceback" in line or not line.strip("^~") or chains[-1][-1].kind in line


def _diagnostic(output: str, usual: Collection[str]) -> Diagnostic | None:
    lines = _stripped(_lines(output[-ALWAYS_KEPT:]))
    found = [diagnostic for diagnostic in diagnostics(lines) if steady(diagnostic.complaint) not in usual]
    if not found:
        return None
    return most_telling(found, lines, is_cut=len(output) > ALWAYS_KEPT)


def _is_relay(chain: Sequence[Raised]) -> bool:
    return chain[0].class_name in _RELAYS


def _unusual(chains: Sequence[list[Raised]], usual: Collection[str]) -> list[list[Raised]]:
    return [chain for chain in chains if _chain_mark(chain) not in usual]


def _chain_mark(chain: Sequence[Raised]) -> str:
    """Tell a chain by its words and by where it was caught: an error that GOOD survives may escape on BAD."""
    root, last = chain[0], chain[-1]
    catcher = ""
    # A package's own lines change from release to release.
    if last.frames and "-packages/" not in last.frames[0].file:
        outermost = last.frames[0]
        catcher = f"{PurePosixPath(outermost.file).name}: {outermost.line or outermost.number}"
    return "\n".join([last.steady_text, root.steady_text, steady(catcher)])


def _lines(output: str) -> list[str]:
    return [line[:_LONGEST_LINE].rstrip() for line in re.split(r"\r?\n|\r", output)]


def _stripped(lines: Sequence[str]) -> list[str]:
    return [line.strip() for line in lines if line]
