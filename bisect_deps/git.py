"""Runs git, on the repository of the folder that it is given."""

from __future__ import annotations

import os
import subprocess
from pathlib import Path

from bisect_deps.model.errors import BisectError

# In a hook, these would point our commands in a copy back at the user's repository.
_REPOSITORY_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY")


def git(*arguments: str, folder: Path | None = None, stdin: str = "") -> str:
    """Return what git prints, or raise. It never asks for a login, since nobody may be there to answer."""
    environ = {name: value for name, value in os.environ.items() if name not in _REPOSITORY_VARIABLES}
    environ["GIT_TERMINAL_PROMPT"] = "0"
    try:
        done = subprocess.run(
            ["git", *arguments], cwd=folder, env=environ, input=os.fsencode(stdin), capture_output=True, check=False
        )
    except OSError as error:
        raise BisectError(f"git cannot be run: {error.strerror}") from None
    if done.returncode != 0:
        raise BisectError(f"git failed: {done.stderr.decode(errors='replace').strip()}")
    return os.fsdecode(done.stdout)


def ask_git(*arguments: str, folder: Path | None = None) -> str:
    """Return what git prints. That is nothing if it fails, as it does outside a repository, or is not installed."""
    try:
        return git(*arguments, folder=folder)
    except BisectError:
        return ""
