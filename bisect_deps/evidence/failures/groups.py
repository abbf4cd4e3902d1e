"""Rewrites the traceback of an exception group as that of its first leaf, which says what went wrong."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import takewhile

GROUP_HEADING = "+ Exception Group Traceback (most recent call last):"
_HEADING = "Traceback (most recent call last):"
_FIRST_MEMBER = re.compile(r"\+-\+-+ 1 -+")


def with_leaves_for_groups(lines: Sequence[str]) -> list[str]:
    rewritten = []
    position = 0
    while position < len(lines):
        if GROUP_HEADING in lines[position]:
            leaf, position = read_group(lines, position)
            rewritten += leaf
        else:
            rewritten.append(lines[position])
            position += 1
    return rewritten


def read_group(lines: Sequence[str], heading: int) -> tuple[list[str], int]:
    """Return the first leaf's traceback for the group with this heading, and the position after the group."""
    column = lines[heading].index(GROUP_HEADING)  # a logger's tag may come first
    drawn = []
    for position in range(heading + 1, len(lines)):
        line = lines[position][column:].lstrip()
        if not line.startswith(("|", "+")) or line == GROUP_HEADING:
            break
        drawn.append(line)
    return _first_leaf(drawn), heading + 1 + len(drawn)


def _first_leaf(drawn: Sequence[str]) -> list[str]:
    """Follow each group's first member down. Every line starts with a bar, or is a rule between two members."""
    group_frames: list[str] = []
    member = [_HEADING]
    for line in drawn:
        if _FIRST_MEMBER.fullmatch(line):
            group_frames = _last_frames(member) or group_frames
            member = []
        elif line.startswith("+"):
            break
        else:
            member.append(line[2:])
    if any(_HEADING in line for line in member):
        return member
    return [_HEADING, *group_frames, *member]  # the leaf itself was never raised


def _last_frames(lines: Sequence[str]) -> list[str]:
    """Return the indented lines below the last heading."""
    for position in reversed(range(len(lines))):
        if _HEADING in lines[position]:
            return list(takewhile(lambda line: line.startswith(" "), lines[position + 1 :]))
    return []
