"""Sorts what a message lists. A set of strings comes out in another order in each process."""

from __future__ import annotations

import re

_IN_BRACES = re.compile(r"(?<=\{)[^{}]+(?=\})")
# A number is no item, since a shape of (2, 3) is not one of (3, 2).
_ITEM = r"""(?:'[^',]*'|"[^",]*"|`[^`,]*`|[A-Za-z_][\w-]*(?:\.[\w-]+)*)"""
_SEPARATOR = re.compile(r", and |, or |, ?| and | or ")
_LIST = re.compile(rf"(?<!\w){_ITEM}(?:(?:{_SEPARATOR.pattern}){_ITEM})*")


def with_sorted_lists(text: str) -> str:
    """Sort the members of sets, and the rows of names that a set may have been turned into."""
    text = _IN_BRACES.sub(lambda match: ", ".join(sorted(match[0].split(", "))), text)
    return _LIST.sub(lambda match: ", ".join(sorted(_SEPARATOR.split(match[0]))), text)
