"""What git knows of a project's files. Where there is no git or no repository, the answers are empty."""

from __future__ import annotations

import os
import subprocess
from pathlib import Path


def top_of(folder: Path) -> Path | None:
    if top := _git(folder, "rev-parse", "--show-toplevel").removesuffix("\n"):
        return Path(top)
    return None


def tracked_files(folder: Path) -> list[Path]:
    names = _git(folder, "ls-files", "-z", "--recurse-submodules").split("\0")
    return [folder / name for name in names if name]


def ignored_folders(folder: Path) -> set[Path]:
    names = _git(folder, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory").split("\0")
    return {folder / name for name in names if name.endswith("/")}


def share_history(top: Path, copy: Path) -> None:
    """Make `copy` a repository at the same commit, with the same tags. It reads the original's objects in place."""
    copy.mkdir(parents=True, exist_ok=True)
    clone = copy / ".bisect-deps-clone"  # git clones only into an empty folder
    _git(copy, "clone", "--quiet", "--shared", "--no-checkout", "--template=", str(top), str(clone))
    if (clone / ".git").is_dir():
        (clone / ".git").rename(copy / ".git")
        clone.rmdir()
        _git(copy, "read-tree", "HEAD")


def _git(folder: Path, *arguments: str) -> str:
    # In a hook, git's variables name the user's repository, whatever the folder.
    places = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
    environ = {name: value for name, value in os.environ.items() if name not in places}
    try:
        done = subprocess.run(
            ["git", *arguments], cwd=folder, env=environ, stdin=subprocess.DEVNULL, capture_output=True, check=False
        )
    except OSError:
        return ""
    return os.fsdecode(done.stdout)
