"""Guesses a text's syntax from how it begins, without parsing it."""

from __future__ import annotations

import re
from enum import Enum, auto

from bisect_deps.snapshots.requirement_lines import logical_lines

HEAD = 1 << 16  # how much of a file is looked at to tell what it is

_NOTICE = re.compile(r"\[notice\]|(WARNING|DEPRECATION|warning):|Using (C?Python) \d|You should consider upgrading")
_TOML_LINE = re.compile(
    r"""
    \[\[? [\w.-]+ \]\]?                    # [metadata] or [[package]]
    | [\w-]+ \s*=\s* ( \d+ | ["'\[].* )    # version = 1 or lock-version = "1.0"
    """,
    re.VERBOSE,
)
_JSON_START = re.compile(r'\s*(\{\s*["}]|\[\s*[{\]])')  # an object, or a list of objects


class Syntax(Enum):
    TOML = auto()
    JSON = auto()
    TEXT = auto()  # anything else


def is_notice(line: str) -> bool:
    """Whether a line is one that pip or uv prints around its real output."""
    return bool(_NOTICE.match(line))


def opening_line(text: str) -> str:
    """Return the first line that is not blank, a comment or a notice."""
    for line in logical_lines(text):
        if not is_notice(line.text):
            return line.text
    return ""


def looks_like_toml(text: str) -> bool:
    first = next(logical_lines(text[:HEAD]), None)
    return first is not None and bool(_TOML_LINE.fullmatch(first.text))


def looks_like_json(text: str) -> bool:
    return bool(_JSON_START.match(text))
