"""The line that stops an install script when a pin did not hold."""

from __future__ import annotations

import re
import shlex

from bisect_deps.pins.editor import Entry
from bisect_deps.pins.shell.statements import Command, Statement

_TAG = "# bisect-deps guard:"
_CHECK = (
    "import re, sys, importlib.metadata as m; name, wanted, file = sys.argv[1:]; "
    'found = next((d.version for d in m.distributions(name=name)), "none"); '
    'key = lambda v: [int(n) for n in re.findall("[0-9]+", v.split("+")[0])]; '
    'key(found) {operator} key(wanted) or sys.exit("found %s %s, but %s%s is needed: install that, and see the comment '
    'above its pin in %s" % (name, found, name, wanted, file))'
)


def guard_command(python: str, entry: Entry, file_name: str) -> str | None:
    """Return the command that checks the installed version, or None if the entry names no version."""
    clauses = list(entry.requirement.specifier)
    if not clauses:
        return None
    clause = clauses[0]
    check = _CHECK.format(operator=clause.operator)
    name_on_one_line = " ".join(file_name.split())
    arguments = shlex.join(["-c", check, entry.name, str(clause), name_on_one_line])
    # `|| exit 1` stops the script with or without `set -e`.
    return f"{python} {arguments} || exit 1  {_TAG} {entry.name}"


def as_docker_instruction(guard: str, install: Statement) -> str:
    """Wrap a guard in RUN. That starts a new shell, so it activates the venv that the install activated."""
    activations = [f". {command[-1].spelling}" for command in install.commands if _activates_venv(command)]
    return "RUN " + " && ".join([*activations, guard])


def _activates_venv(command: Command) -> bool:
    opening = [word.spelling for word in command[:2]]  # the first may be RUN
    is_sourcing = "." in opening or "source" in opening
    return is_sourcing and "activate" in command[-1].spelling


def find_guard(text: str, name: str) -> int | None:
    """Return a position on the line of this package's guard."""
    if tag := re.search(rf"{_TAG} {re.escape(name)}[ \t]*\r?$", text, re.MULTILINE):
        return tag.start()
    return None
