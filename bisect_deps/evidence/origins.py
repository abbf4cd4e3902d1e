"""Follows the names in a line of code back to the modules that they came from, by the text alone."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from bisect_deps.evidence.names import names_in

_MOST_HOPS = 4
_IMPORT_FROM = re.compile(r"^[ \t]*from (\w[\w.]*) import (\([^()]*\)|.*)", re.MULTILINE)
_IMPORT_AS = re.compile(r"^[ \t]*import ([\w.]+) as (\w+)", re.MULTILINE)
_CLASS = re.compile(r"^[ \t]*class (\w+)\((.*)", re.MULTILINE)
_ASSIGNMENT = re.compile(r"^[ \t]*(\w+(?:, \w+)*)(?:: [^=\n]+)? = (.*)", re.MULTILINE)
_STRING_OR_COMMENT = re.compile(r"""'[^'\n]*'|"[^"\n]*"|#.*""")


def origins_of(lines: Iterable[str], source: str) -> set[str]:
    """Return the names that the lines use, and those from which the source imports, derives or computes them."""
    made_from: defaultdict[str, set[str]] = defaultdict(set)
    for name, expression in _bindings(_STRING_OR_COMMENT.sub("", source)):
        made_from[name] |= names_in(expression)
    found = names_in(_STRING_OR_COMMENT.sub("", "\n".join(lines)))
    for _ in range(_MOST_HOPS):
        found |= {origin for name in found for origin in made_from[name.partition(".")[0]]}
    return found


def _bindings(source: str) -> Iterator[tuple[str, str]]:
    """Yield each name that the source binds, with the code that gives its value. Scopes are not told apart."""
    for module, imported in _IMPORT_FROM.findall(source):
        for entry in imported.strip("()").split(","):
            if words := entry.split():  # `name`, or `name as alias`
                yield words[-1], f"{module}.{words[0]}"
    for module, alias in _IMPORT_AS.findall(source):
        yield alias, module
    yield from _CLASS.findall(source)
    for targets, value in _ASSIGNMENT.findall(source):
        for target in targets.split(", "):
            yield target, value
