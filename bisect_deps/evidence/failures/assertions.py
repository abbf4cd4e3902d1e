"""Finds the exception that a failed assertion's values hold. A test client often catches the real error."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterable
from itertools import islice

_MOST_LINES = 12
_LONGEST = 160
# pytest explains each value on a line such as ` +  where '' = <Result KeyError('a')>.output`.
_EXPLANATION = re.compile(r"E?\s*\+\s+(?:where|and) ")
_EXCEPTION = re.compile(
    r"""
    (?:\b|(?<=\\n))(?P<kind>(?:[A-Z]\w{0,60})?(?:Error|Exception))
    (?:
        \((?P<quote>['"])(?P<argument>(?:\\.|[^\\])+?)(?P=quote)[,)]   # its repr:             KeyError('a')
      | :[ ](?P<printed>.+?)(?:\\n|['"][,)])                           # in captured output:   KeyError: 'a'\n
    )
    """,
    re.VERBOSE,
)


def exception_held(assertion: str, lines_below: Iterable[str]) -> str:
    """Return it as `KeyError: a`. Return nothing if there is none, or if the assertion shows its words already."""
    for line in islice(lines_below, _MOST_LINES):
        if not _EXPLANATION.match(line):
            continue
        for match in _EXCEPTION.finditer(line):
            words = (match["argument"] or match["printed"]).replace("\\'", "'")
            if words not in assertion:
                return textwrap.shorten(f"{match['kind']}: {words}", _LONGEST, placeholder=" ...")
    return ""
