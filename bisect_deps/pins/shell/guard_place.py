"""Where a guard goes: after its install, and after all that may still change what the install left.

Blocks are told by their indentation.
"""

from __future__ import annotations

import re
from dataclasses import dataclass

from bisect_deps.pins.edited_file import EditedFile
from bisect_deps.pins.shell.installs import find_installs
from bisect_deps.pins.shell.statements import Statement, split_statements

_LIBRARY_PATH = re.compile(r"(DY)?LD_LIBRARY_PATH(\+?=.*)?|ldconfig")
_BLOCK_ENDS = ("fi", "done", "esac")
_FUNCTION_END = "}"
_POINTS_OF_NO_RETURN = ("FROM", "exit", "exec")


@dataclass(frozen=True)
class Place:
    position: int
    indent: str


def place_for_guard(file: EditedFile, install: Statement) -> Place | None:
    """Return the place, or None if no line below is sure to run after the install."""
    if _closes_its_own_block(file, install):
        return None
    above = _last_to_wait_for(file, install)
    indent = min(file.indent_at(install.start), file.indent_at(above.start), key=len)
    return Place(file.line_end(above.end), indent)


def _closes_its_own_block(file: EditedFile, install: Statement) -> bool:
    """Say whether the install is in a function or branch that is written on one line."""
    if install.words[-1] in (_FUNCTION_END, *_BLOCK_ENDS):
        return True
    return file.text[install.start : install.end].rstrip().endswith(";;")


def _last_to_wait_for(file: EditedFile, install: Statement) -> Statement:
    """Return the last statement that the guard has to follow: an install, or one that sets the library path."""
    depth = _depth(file, install)
    last = install
    waits_for_block_end = False
    for statement in _statements_in_reach(file, install):
        is_nested = _depth(file, statement) > depth
        # The guard of an install in a branch does not follow later installs, which may be in other branches.
        is_later_install = depth == 0 and bool(find_installs([statement]))
        if is_later_install or _sets_library_path(statement):
            waits_for_block_end = is_nested
            if not is_nested:
                last = statement
        elif waits_for_block_end and not is_nested and statement.words[0] in _BLOCK_ENDS:
            waits_for_block_end = False
            last = statement
    return last


def _statements_in_reach(file: EditedFile, install: Statement) -> list[Statement]:
    """Return the statements after the install, up to the end of its script, function, heredoc or Docker stage."""
    in_reach = []
    for statement in split_statements(file.text):
        if statement.start <= install.start:
            continue
        if _leaves_heredoc(statement, install) or _leaves_scope(file, statement, install):
            break
        in_reach.append(statement)
    return in_reach


def _leaves_scope(file: EditedFile, statement: Statement, install: Statement) -> bool:
    first_word = statement.words[0]
    if first_word == _FUNCTION_END:
        return _depth(file, statement) < _depth(file, install)
    return first_word in _POINTS_OF_NO_RETURN and _depth(file, statement) <= _depth(file, install)


def _leaves_heredoc(statement: Statement, install: Statement) -> bool:
    """Say whether the statement is across the border of a Dockerfile's heredoc, or is its closing `EOF`."""
    if statement.in_heredoc != install.in_heredoc:
        return True
    return statement.in_heredoc and len(statement.words) == 1 and statement.words[0].isupper()


def _sets_library_path(statement: Statement) -> bool:
    words = statement.words
    is_for_one_command = len(words) > 1 and "=" in words[0]  # as in `LD_LIBRARY_PATH=/lib command`
    return not is_for_one_command and any(_LIBRARY_PATH.fullmatch(word) for word in words)


def _depth(file: EditedFile, statement: Statement) -> int:
    return len(file.indent_at(statement.start))
