"""Lists the files of a tree that can change a verdict."""

from __future__ import annotations

import os
import re
from collections.abc import Set
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import translate

from bisect_deps.trials.environment.syncing import Stamp

MOST_ENTRIES = 200_000

# What test tools write on every run. A change to these is expected, unless git tracks the file.
_CACHES = {"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".tox", ".nox", "htmlcov"}
_REPORTS = (".coverage", ".coverage.*", "coverage.xml", "coverage.json", "*junit*.xml", "*.log", "*.pyc", "nohup.out")
_REPORT = re.compile("|".join(map(translate, _REPORTS)))
# Folders that hold none of the project's own files, by their name or by something in them.
_SHARED_FOLDERS = {".git", ".hg", ".svn", ".idea", "node_modules"}
_MARKS_OF_SHARED_FOLDERS = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG")


class TooLarge(Exception):
    """The tree has more than MOST_ENTRIES."""


@dataclass(frozen=True)
class Listing:
    """What a tree holds, by path from its root. Caches are left out."""

    files: dict[str, Stamp] = field(default_factory=dict)
    folders: set[str] = field(default_factory=set)
    shared: set[str] = field(default_factory=set)  # neither watched nor copied: a copy of the tree links to them


def is_report(path: str) -> bool:
    """Whether the file is named like a log or a test report."""
    return bool(_REPORT.match(os.path.basename(path)))


def list_tree(root: str, shared_paths: Set[str]) -> Listing:
    """List the tree, and follow no link. Whatever vanishes meanwhile or cannot be read is passed over."""
    listing = Listing()
    prefixes = [""]
    while prefixes:
        prefix = prefixes.pop()
        for entry in entries_of(os.path.join(root, prefix)):
            path = prefix + entry.name
            if entry.name in _CACHES:
                continue
            if path in shared_paths or _is_shared(entry):
                listing.shared.add(path)
            elif entry.is_dir(follow_symlinks=False):
                listing.folders.add(path)
                prefixes.append(f"{path}/")
            else:
                with suppress(OSError):
                    listing.files[path] = Stamp.of(entry.stat(follow_symlinks=False))
        if len(listing.files) + len(listing.folders) > MOST_ENTRIES:
            raise TooLarge
    return listing


def entries_of(folder: str) -> list[os.DirEntry[str]]:
    """Return what the folder holds, or nothing if it cannot be read."""
    try:
        return list(os.scandir(folder))
    except OSError:
        return []


def _is_shared(entry: os.DirEntry[str]) -> bool:
    if entry.name in _SHARED_FOLDERS:
        return True
    if entry.is_dir(follow_symlinks=False):
        is_marked = any(os.path.exists(f"{entry.path}/{mark}") for mark in _MARKS_OF_SHARED_FOLDERS)
        return is_marked or os.path.ismount(entry.path)
    return not entry.is_symlink() and not entry.is_file()  # a socket or a pipe
