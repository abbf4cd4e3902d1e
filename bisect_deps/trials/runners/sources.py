"""The text that says what a canary will start."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from bisect_deps.trials.jobs import Check
from bisect_deps.trials.journal.fingerprint import named_paths

_MOST_CHARACTERS_OF_A_FILE = 200_000
_TASK_FILES = {"make": "Makefile", "just": "justfile"}  # by the command that reads the file


def source_of(check: Check, more_files: Iterable[str] = ()) -> str:
    """Return the command, followed by the text of the files that it names or implies, and of `more_files`."""
    implied = [file for command, file in _TASK_FILES.items() if command in check.command.split()]
    texts = [check.command, *check.files.values()]
    for name in *named_paths(check.command), *implied, *more_files:
        with suppress(OSError), Path(check.directory, name).open(errors="replace") as stream:
            texts.append(stream.read(_MOST_CHARACTERS_OF_A_FILE))
    return "\n".join(texts)
