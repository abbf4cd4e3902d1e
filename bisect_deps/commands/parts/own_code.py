"""Finds the user's own code behind a failure, which may have happened in another machine's checkout."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path, PurePosixPath

from bisect_deps.evidence.names import PACKAGES_FOLDER
from bisect_deps.evidence.runs import FailedRun
from bisect_deps.trials.journal.fingerprint import named_paths

_MOST_CHARACTERS_OF_A_FILE = 200_000


def own_code(command: str, failed: FailedRun) -> str:
    """Return the command, the scripts that it names, and the files of the traceback that are in this folder."""
    paths = [Path(path) for path in named_paths(command) if path.endswith((".py", ".sh"))]
    for raised in failed.chain:
        for frame in raised.frames:
            is_own = not PACKAGES_FOLDER.search(frame.file) and not failed.is_under_stdlib(frame)
            if is_own and (path := _in_this_folder(frame.file)):
                paths.append(path)
    texts = [command]
    for path in dict.fromkeys(paths):
        with suppress(OSError), path.open(errors="replace") as stream:
            texts.append(stream.read(_MOST_CHARACTERS_OF_A_FILE))
    return "\n".join(texts)


def _in_this_folder(file: str) -> Path | None:
    """Return the longest end of the path that is a Python file here. A log cannot name one outside the folder."""
    parts = PurePosixPath(file.lstrip("/")).parts
    for start in range(len(parts)):
        path = Path(*parts[start:])
        if path.suffix == ".py" and ".." not in path.parts and os.path.isfile(path):
            return path
    return None
