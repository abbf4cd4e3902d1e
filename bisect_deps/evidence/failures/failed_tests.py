"""Reads the ids of the failing tests from the output of pytest or unittest."""

from __future__ import annotations

import re

_COLOUR = re.compile(r"\x1b\[[\d;]*m")
# `tests/test_app.py::test_one[a b]`, or the file alone if it could not be collected.
_PYTEST_ID = r"(?P<id>[^\s:][^:]*?\.py::[^\s\[]+(?:\[.*?\])?|(?:[^:]*/)?[^\s:/]+\.py)"
_PYTEST_LINES = (
    re.compile(rf"(?:\[gw\d+\] (?:\[ *\d+%\] )?)?(?:FAILED|ERROR) {_PYTEST_ID}(?: - .*)?"),  # the summary
    re.compile(rf"{_PYTEST_ID} (?:FAILED|ERROR)(?: +\[ *\d+%\])?"),  # with --verbose
)
# `FAIL: test_one (test_app.Case.test_one)`. Before Python 3.11 the brackets end at the class.
_UNITTEST_LINE = re.compile(r"(?:FAIL|ERROR): (?P<name>[\w.]+) \((?P<place>[\w.]+)\).*")
_LONGEST_LINE = 1000


def failed_tests(output: str) -> list[str]:
    """Return the ids as their runner takes them, in the order of the output."""
    ids = [_id_in(line[:_LONGEST_LINE].rstrip()) for line in _COLOUR.sub("", output).splitlines()]
    return list(dict.fromkeys(filter(None, ids)))


def _id_in(line: str) -> str | None:
    for pattern in _PYTEST_LINES:
        if match := pattern.fullmatch(line):
            return match["id"]
    match = _UNITTEST_LINE.fullmatch(line)
    if not match:
        return None
    name, place = match["name"], match["place"]
    if place.startswith("unittest.loader."):  # a module that could not be imported
        return name
    if name.startswith(("setUp", "tearDown")) or place.endswith(f".{name}"):
        return place
    return f"{place}.{name}"
