"""Compares the failure that a CI log shows with that of a run."""

from __future__ import annotations

import re

from bisect_deps.evidence.failures import Raised, exception_chain, steady

# Paths and numbers differ between machines, even where they would tell two runs on one machine apart.
_PLACE_OR_NUMBER = re.compile(r"[/\\\d]|<\w+>")
_LONGEST_LINE = 2000


def logged_error(red: str, green: str) -> Raised | None:
    """Return the exception that ended the red log, unless the green log has it too."""
    chain = exception_chain(red)
    if not chain or _shows(green, chain[-1]):
        return None
    return chain[-1]


def fails_alike(red: str, logged: Raised, output: str) -> bool:
    """Whether a run shows the log's error, or the log shows the run's. Either may hold other failures as well."""
    return _shows(output, logged) or any(_shows(red, raised) for raised in exception_chain(output))


def _shows(output: str, raised: Raised) -> bool:
    class_name = raised.kind.rpartition(".")[2]
    message = _gist(raised.message.partition("\n")[0])
    # pytest prints a failed `assert` without its class.
    marks = (class_name, "assert ") if class_name == "AssertionError" else (class_name,)
    lines = [line for line in output.splitlines() if any(mark in line for mark in marks)]
    return any(message in _gist(line) for line in lines)


def _gist(text: str) -> str:
    words = steady(text[:_LONGEST_LINE]).split()
    return " ".join(word for word in words if not _PLACE_OR_NUMBER.search(word))
