"""Finds a project's folder, and its locks in the working tree or at a revision."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path

from bisect_deps.git import ask_git
from bisect_deps.model.options import Options
from bisect_deps.sides.revisions import commit_named, repository_root
from bisect_deps.snapshots.formats.requirements import is_generated
from bisect_deps.snapshots.layout import Layout
from bisect_deps.snapshots.projects import is_project
from bisect_deps.textfile import read_text

TOOLS_LOCKS = ("uv.lock", "poetry.lock", "pdm.lock", "pylock.toml", "Pipfile.lock")
_NAMED_PYLOCK = re.compile(r"pylock\.[^./]+\.toml")
_MAY_BE_COMPILED = re.compile(r"(requirements/[^/]+|[^/]*requirements[^/]*)\.(txt|lock)")
_NOT_FOR_TESTS = re.compile(r"(?<![a-z])(docs?|lint|typing|mypy|build|release|publish)(?![a-z])")
_FOLDERS_WITHIN_A_PROJECT = ("test", "tests", "doc", "docs")  # which may have a requirements.txt of their own


def project_folder(options: Options) -> Path:
    """Return --project, or else the nearest folder that says what to install. The search ends at git's root."""
    if options.project:
        return Path(os.path.abspath(options.project))
    here = Path.cwd()
    root = repository_root() or here
    for folder in here, *here.parents:
        if not folder.is_relative_to(root):
            break
        if is_project(folder):
            return folder
        if folder.name not in _FOLDERS_WITHIN_A_PROJECT and _lists_packages(folder):
            return folder
    return here


def locks_in_tree(folder: Path) -> list[Path]:
    """Return the project's locks, the likeliest to hold its test dependencies first."""
    folder = _where_it_is_locked(folder)
    files = [file for file in (*folder.glob("*"), *folder.glob("requirements/*")) if file.is_file()]
    names = [file.relative_to(folder).as_posix() for file in files]
    return [folder / name for name in _locks_among(names, lambda name: read_text(folder / name))]


def locks_at(revision: str, folder: Path) -> list[Path]:
    """Return the locks that the project had at a revision, by their paths in the working tree."""
    folder = _where_it_is_locked(folder)
    git = ("-C", str(folder))
    names = ask_git(*git, "ls-tree", "-z", "--name-only", revision, "./", "requirements/").split("\0")
    locks = _locks_among(names, lambda name: ask_git(*git, "cat-file", "blob", f"{revision}:./{name}"))
    return [folder / name for name in locks]


def is_lock(side: str) -> bool:
    """Whether a side is a file that a tool has locked, and not a list of what was installed."""
    name = os.path.basename(side.rpartition(":")[2])
    if name in TOOLS_LOCKS or _NAMED_PYLOCK.fullmatch(name):
        return True
    if os.path.isfile(side) and name.endswith((".txt", ".lock")):
        return is_generated(read_text(Path(side)))
    revision, _, path = side.rpartition(":")
    if _MAY_BE_COMPILED.search(path) and commit_named(revision):
        return is_generated(ask_git("cat-file", "blob", side))
    return False


def spelled_at(revision: str, lock: Path) -> str:
    """Return the side for a lock at a revision."""
    return f"{revision}:{os.path.relpath(lock, repository_root())}"


def _lists_packages(folder: Path) -> bool:
    return any(folder.glob("*requirements*")) or any((folder / name).is_file() for name in TOOLS_LOCKS)


def _where_it_is_locked(folder: Path) -> Path:
    return Layout(folder / "pyproject.toml").workspace.folder


def _locks_among(names: Iterable[str], read: Callable[[str], str]) -> list[str]:
    names = sorted(names)
    of_tools = [name for name in TOOLS_LOCKS if name in names]
    others = [name for name in names if _NAMED_PYLOCK.fullmatch(name)]
    # Pins written by hand seldom cover what they depend on, so such a file is resolved like any other.
    others += [name for name in names if _MAY_BE_COMPILED.fullmatch(name) and is_generated(read(name))]
    others = [name for name in others if not _NOT_FOR_TESTS.search(name)]
    others.sort(key=lambda name: ("test" not in name, "dev" not in name, len(name)))
    return of_tools + others
