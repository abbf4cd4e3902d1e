"""Reads the tracebacks that Python prints, also under a logger's prefix, in rich's boxes, or cut short by Sphinx."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import takewhile

from bisect_deps.evidence.failures.assertions import exception_held
from bisect_deps.evidence.failures.exceptions import EXCEPTION_LINE, FRAME_LINE, Frame, Raised
from bisect_deps.evidence.failures.groups import with_leaves_for_groups

_HEADING = "Traceback (most recent call last):"
_START_OF_HEADING = "Traceback (most recent"
_SPHINX_HEADING = ["Traceback", "========="]
_SPHINX_INDENT = "    "
_OLD_SPHINX_HEADING = "Exception occurred:"
_LINKS = ("During handling of the above exception", "The above exception was the direct cause")
_BOXED_FRAME = re.compile(r"│ (?P<file>\S.*\.py):(?P<number>\d+) in\b")  # │ app.py:3 in main
_BOXED_SOURCE = re.compile(r"│ ❱ +\d+ (?P<source>.*)")  # │ ❱ 3 │   start()
_LINES_TO_REST_OF_MESSAGE = 3


def last_traceback_chain(lines: Sequence[str]) -> list[Raised]:
    """Return the last exception that has a traceback, led by those that caused it."""
    chains = traceback_chains(lines)
    return chains[-1] if chains else []


def traceback_chains(lines: Sequence[str]) -> list[list[Raised]]:
    """Return each exception that has a traceback, led by those that caused it."""
    lines = [_unboxed(line) for line in with_leaves_for_groups(lines)]
    chains: list[list[Raised]] = []
    linked = False  # the next traceback belongs to the same chain
    position = 0
    while position < len(lines):
        line = lines[position]
        if any(link in line for link in _LINKS):
            linked = True
        if _HEADING in line:
            body, prefix = position + 1, _prefix_of(line)
        elif line == _OLD_SPHINX_HEADING:
            body, prefix = position + 1, ""
        elif lines[position : position + 2] == _SPHINX_HEADING:
            body, prefix = position + 2, _SPHINX_INDENT
        elif FRAME_LINE.fullmatch(line):  # a syntax error in the script itself has no heading
            body, prefix = position, ""
        else:
            position += 1
            continue
        raised, position = _read_traceback(lines, body, _prefix_remover(prefix))
        if raised and not _was_ignored(lines, body):
            if not linked or not chains:
                chains.append([])
            chains[-1].append(raised)
            linked = False
    return chains


def _unboxed(line: str) -> str:
    """Return a line of a traceback that rich has drawn in a box, as Python would print it."""
    if line.startswith("╭") and "Traceback" in line:
        return _HEADING
    if frame := _BOXED_FRAME.match(line):
        return f'  File "{frame["file"]}", line {frame["number"]}'
    if marked := _BOXED_SOURCE.match(line):
        return "    " + marked["source"].replace("│", " ").strip()
    if line.startswith(("│", "╰")):
        return ""
    return line


def _prefix_of(heading: str) -> str:
    """Return what precedes each line under this heading: a launcher's or logger's tag."""
    return heading.partition(_HEADING)[0]


def _prefix_remover(prefix: str) -> Callable[[str], str]:
    """Return a function that takes the prefix off a line. The numbers in it, such as a time, may differ."""
    if not prefix.strip():
        return lambda line: line.removeprefix(prefix)
    with_any_numbers = re.sub(r"\d+", r"\\d+", re.escape(prefix.rstrip()))
    pattern = re.compile(f"^{with_any_numbers} ?")
    return lambda line: pattern.sub("", line)


def _was_ignored(lines: Sequence[str], body: int) -> bool:
    """Tell whether Python went on after this exception, as it does after one in `__del__`."""
    above_heading = body - 2
    return above_heading >= 0 and "Exception ignored" in lines[above_heading]


def _read_traceback(lines: Sequence[str], body: int, unprefixed: Callable[[str], str]) -> tuple[Raised | None, int]:
    """Return the exception whose frames start at `body`, or None if it is cut short, and the next position to read."""
    frames: list[Frame] = []
    for position in range(body, len(lines)):
        line = unprefixed(lines[position])
        if frame := FRAME_LINE.match(line):
            frames.append(Frame(frame["file"], number=int(frame["number"])))
        elif line.startswith(" "):
            if frames and not frames[-1].line:
                frames[-1] = replace(frames[-1], line=line.strip())
        elif exception := EXCEPTION_LINE.fullmatch(line):
            message = exception["message"] or ""
            if line.endswith(":"):
                message = f"{message} {_rest_of_message(lines, position + 1, unprefixed)}".strip()
            below = (unprefixed(lines[each]) for each in range(position + 1, len(lines)))
            held = exception_held(message, takewhile(lambda text: text.startswith((" ", "assert ")), below))
            return Raised(exception["kind"], message, tuple(frames), held), position + 1
        elif _START_OF_HEADING in line:
            return None, position
    return None, len(lines)


def _rest_of_message(lines: Sequence[str], start: int, unprefixed: Callable[[str], str]) -> str:
    """Return the text just below a message that ends in a colon."""
    for line in lines[start : start + _LINES_TO_REST_OF_MESSAGE]:
        if text := unprefixed(line).strip():
            return text
    return ""
