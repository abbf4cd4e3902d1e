"""Reads the failures that pytest reports in its own styles: long, short, and the summary alone."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile

from bisect_deps.evidence.failures.assertions import exception_held
from bisect_deps.evidence.failures.exceptions import EXCEPTION_LINE, FRAME_LINE, Frame, Raised
from bisect_deps.evidence.failures.groups import GROUP_HEADING, read_group
from bisect_deps.evidence.failures.tracebacks import last_traceback_chain

# `____ test_one ____` or `==== FAILURES ====`
_HEADING = re.compile(r"_+ \S.* _+|=+ .* =+")
_PLACE = re.compile(
    r"""
    (?P<file>\S.*\.py):(?P<number>\d+):
    (?:
        (?P<function>[ ]in[ ]\S+)   # the short style:              app.py:3: in main
      | (?P<exception>[ ]\w+)       # the long style's last frame:  app.py:3: KeyError
    )?                              # the long style's others:      app.py:3:
    \s*
    """,
    re.VERBOSE,
)
# `FAILED test_app.py::test_one - KeyError: 'a'`
_SUMMARY = re.compile(r"(?:FAILED|ERROR) (?=\S+\.py)\S+ - (?:(?P<kind>[\w.]+): )?(?P<message>.*)")
_EXCEPTION_SUFFIXES = ("Error", "Exception", "Warning", "Exit", "Interrupt", "Failed", "Timeout", "NotFound", "Group")


def pytest_chains(lines: Sequence[str]) -> list[list[Raised]]:
    """Return a chain for each failed test: its exception, led by those that caused it."""
    return _ReportReader(lines).read() or _summarised_chains(lines)


class _ReportReader:
    """Goes through the detailed report, where each test has a heading, frames, and lines that start with `E`."""

    def __init__(self, lines: Sequence[str]) -> None:
        self._lines = lines
        self._chains: list[list[Raised]] = [[]]  # the last belongs to the current test
        self._frames: list[Frame] = []  # those that wait for their exception
        self._source = ""  # the last line that was marked with `>`

    def read(self) -> list[list[Raised]]:
        explaining = False  # only the first of several `E` lines names the exception
        in_test = False
        for position, line in enumerate(self._lines):
            if _is_heading(line):
                self._chains.append([])
                self._frames = []
                in_test = is_test_heading(line)
            elif in_test and GROUP_HEADING in line and not self._chains[-1]:  # pytest leaves a group to Python
                leaf, _end = read_group(self._lines, position)
                self._chains[-1] = last_traceback_chain(leaf)
            elif place := _PLACE.fullmatch(line):
                self._add_frame(place, position)
            elif line.startswith("> "):
                self._source = line.removeprefix(">").strip()

            if line.startswith("E  ") and not explaining:
                explaining = self._add_exception(position)
            else:
                explaining = line.startswith("E ") or line == "E"
        return [chain for chain in self._chains if chain]

    def _add_frame(self, place: re.Match[str], position: int) -> None:
        """Record a frame. The short style names it above its source, and the long style below."""
        chain = self._chains[-1]
        frame = Frame(place["file"], self._source, int(place["number"]))
        if place["function"]:
            self._frames.append(replace(frame, line=self._line_below(position)))
        elif place["exception"] and chain:
            # The long style names its last frame even below the exception.
            chain[-1] = replace(chain[-1], frames=(*chain[-1].frames, frame))
        else:
            self._frames.append(frame)

    def _add_exception(self, position: int) -> bool:
        """Record the exception on this `E` line. Return False if it is named only further down."""
        text = self._lines[position].removeprefix("E").strip()
        match = EXCEPTION_LINE.fullmatch(text)
        if match and _names_an_exception(match):
            kind, message = match["kind"], match["message"] or ""
        elif self._shows_place_of_syntax_error(position):
            return False
        elif text.startswith("assert"):
            kind, message = "AssertionError", text
        else:
            kind, message = "Failed", text
        below = (self._lines[each] for each in range(position + 1, len(self._lines)))
        held = exception_held(message, takewhile(lambda line: line.startswith("E"), below))
        self._chains[-1].append(Raised(kind, message, tuple(self._frames), held))
        self._frames = []
        return True

    def _shows_place_of_syntax_error(self, position: int) -> bool:
        """Tell whether this is one of the three lines above a syntax error: its file, its source or its caret."""
        last_three = self._lines[max(position - 2, 0) : position + 1]
        return any(FRAME_LINE.match(line[1:]) for line in last_three)

    def _line_below(self, position: int) -> str:
        if position + 1 == len(self._lines):
            return ""
        return self._lines[position + 1].strip()


def is_test_heading(line: str) -> bool:
    return line.startswith("_") and _is_heading(line)


def _is_heading(line: str) -> bool:
    separates_frames = set(line) == {"_", " "}
    return bool(_HEADING.fullmatch(line)) and not separates_frames


def _names_an_exception(match: re.Match[str]) -> bool:
    """Tell `KeyError` and `lib.Gone: no model` from prose such as `expected: 3`."""
    if match["kind"].endswith(_EXCEPTION_SUFFIXES):
        return True
    return "." in match["kind"] and bool(match["message"])


def _summarised_chains(lines: Sequence[str]) -> list[list[Raised]]:
    """Read the summary, which is all that `--tb=no` leaves. A plain `assert` has no class there."""
    chains = []
    for line in lines:
        if match := _SUMMARY.fullmatch(line):
            chains.append([Raised(match["kind"] or "AssertionError", match["message"])])
    return chains
