"""Adds to a dump of stacks what its lines of source use, while the files are still there.

Native code has no frames, so the line that called it is all that says whose it was.
"""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

from bisect_deps.evidence.failures.stacks import DUMPED_FRAME, is_in_stdlib

_LARGEST_SOURCE = 1_000_000
_LONGEST_LINE = 200
_IMPORT = re.compile(r"^[ \t]*(import .*|from \S+ import (?:\([^)]*\)|.*))", re.MULTILINE)
_FIRST_NAME = re.compile(r"""(?<![\w.'"])[A-Za-z_]\w*""")


@dataclass(frozen=True)
class _Source:
    lines: list[str]
    imported: Mapping[str, str]  # `pd`: `pandas`

    def line(self, number: int) -> str:
        """Return a line with its imported names in full."""
        if not 0 < number <= len(self.lines):
            return ""
        line = self.lines[number - 1].strip()[:_LONGEST_LINE]
        return _FIRST_NAME.sub(lambda name: self.imported.get(name[0], name[0]), line)


def with_source_lines(dump: str, directory: str) -> str:
    """Put the source under each thread's innermost frame outside the standard library, as a traceback would."""
    read = cache(_read_source)
    lines = []
    wants_source = True
    for line in dump.splitlines():
        lines.append(line)
        frame = DUMPED_FRAME.search(line)
        if not frame:
            wants_source = True
        elif wants_source and not is_in_stdlib(frame["file"]):
            wants_source = False
            if source := read(os.path.join(directory, frame["file"])).line(int(frame["number"])):
                lines.append(f"    {source}")
    return "\n".join(lines)


def _read_source(file: str) -> _Source:
    try:
        if not os.path.isfile(file):  # a script may have been read from a pipe
            return _Source([], {})
        with open(file, encoding="utf-8", errors="replace") as stream:
            text = stream.read(_LARGEST_SOURCE)
    except OSError:
        return _Source([], {})
    return _Source(text.split("\n"), _imported_names(text))


def _imported_names(text: str) -> dict[str, str]:
    """Parse each import alone, since the rest of the file may be in a newer syntax than ours."""
    names = {}
    for statement in _IMPORT.findall(text):
        try:
            node = ast.parse(statement.partition(";")[0]).body[0]
        except (SyntaxError, ValueError):
            continue
        if isinstance(node, ast.Import):
            names.update({alias.asname: alias.name for alias in node.names if alias.asname})
        elif isinstance(node, ast.ImportFrom) and not node.level:
            names.update({alias.asname or alias.name: f"{node.module}.{alias.name}" for alias in node.names})
    return names
