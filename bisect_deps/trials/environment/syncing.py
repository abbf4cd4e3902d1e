"""Brings a venv's folder to a layout, and touches only the files that differ from it."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from bisect_deps.trials.environment.bytecode import BytecodeCache
from bisect_deps.trials.environment.layout import Copy, Link, Script, Source
from bisect_deps.trials.environment.scripts import is_script_of, relocated

_COPY_BLOCK = 1 << 30


class Stamp(NamedTuple):
    """Changes whenever its file does, since no write can leave a file's ctime as it was."""

    inode: int
    size: int
    mtime_ns: int
    ctime_ns: int

    @classmethod
    def of(cls, status: os.stat_result) -> Stamp:
        return cls(status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@dataclass(frozen=True)
class Listing:
    """What a tree holds, by path from its root."""

    files: Mapping[str, Stamp]
    folders: list[str]


class _Placed(NamedTuple):
    """A file as we left it."""

    source: Source
    stamp: Stamp


class SyncedTree:
    """A venv's files: the skeleton, which the empty venv came with, and those that we placed."""

    def __init__(self, root: str, python: str, store_python: str, bytecode: BytecodeCache) -> None:
        self._root = root
        self._python = python
        self._store_python = store_python
        self._bytecode = bytecode
        self._skeleton: Mapping[str, Stamp] = {}
        self._placed: dict[str, _Placed] = {}

    def scan_if_intact(self) -> Listing | None:
        """List the tree. Return None if there is no skeleton yet, or a trial damaged it."""
        if not self._skeleton:
            return None
        try:
            found = _scan(self._root)
        except OSError:
            return None
        if any(found.files.get(path) != stamp for path, stamp in self._skeleton.items()):
            return None
        return found

    def start_over(self) -> Listing:
        """List the tree, and take all that it holds as the skeleton."""
        found = _scan(self._root)
        self._skeleton = found.files
        self._placed = {}
        return found

    def sync(self, found: Listing, sources: Mapping[str, Source]) -> None:
        """Go from what was found to the skeleton and these files. No source replaces a file of the skeleton."""
        wanted = {path: source for path, source in sources.items() if path not in self._skeleton}
        self._remove_stale_files(found, wanted)
        self._remove_empty_folders(found, wanted)
        missing = wanted.keys() - self._placed.keys()
        for folder in _folders_of(missing):
            os.makedirs(f"{self._root}/{folder}", exist_ok=True)
        for path in missing:
            self._place(path, wanted[path])

    def edited_files(self) -> list[str]:
        """Return the placed files that were changed or removed since `sync`."""
        found = _scan(self._root)
        return [path for path, placed in self._placed.items() if found.files.get(path) != placed.stamp]

    def link_targets(self) -> list[str]:
        """Return the files outside the tree that it uses in place."""
        return [placed.source.origin for placed in self._placed.values() if isinstance(placed.source, Link)]

    def _remove_stale_files(self, found: Listing, wanted: Mapping[str, Source]) -> None:
        """Keep only the files that we placed, that nothing has touched since, and that are still wanted."""
        kept = {
            path: placed
            for path, placed in self._placed.items()
            if placed.stamp == found.files.get(path) and placed.source == wanted.get(path)
        }
        stale = found.files.keys() - self._skeleton.keys() - kept.keys()
        removed_by_trial = self._placed.keys() - found.files.keys()
        for path in stale:
            os.unlink(f"{self._root}/{path}")
        self._bytecode.drop(stale | removed_by_trial)
        self._placed = kept

    def _remove_empty_folders(self, found: Listing, wanted: Mapping[str, Source]) -> None:
        """Remove the folders that will hold no file, since Python imports an empty folder as a package."""
        needed = _folders_of(wanted) | _folders_of(self._skeleton)
        deepest_first = sorted(set(found.folders) - needed, reverse=True)
        for folder in deepest_first:
            if not os.listdir(f"{self._root}/{folder}"):
                os.rmdir(f"{self._root}/{folder}")

    def _place(self, path: str, source: Source) -> None:
        target = f"{self._root}/{path}"
        if isinstance(source, Script):
            _write_executable(target, source.text.encode())
        elif self._starts_another_python(path, source) and (script := relocated(source.origin, self._python)):
            _write_executable(target, script)
        elif isinstance(source, Link):
            os.symlink(source.origin, target)
        else:
            _copy(source.origin, target)
        self._placed[path] = _Placed(source, Stamp.of(os.lstat(target)))

    def _starts_another_python(self, path: str, source: Copy | Link) -> bool:
        """Whether it is the base's command, or uv gave it the store's Python. A wheel's own shebang stays."""
        if not path.startswith("bin/"):
            return False
        return isinstance(source, Link) or is_script_of(source.origin, self._store_python)


def _scan(root: str) -> Listing:
    """List every file and folder, and follow no link."""
    files = {}
    folders = []
    prefixes = [""]
    while prefixes:
        prefix = prefixes.pop()
        with os.scandir(f"{root}/{prefix}") as entries:
            for entry in entries:
                path = prefix + entry.name
                if entry.is_dir(follow_symlinks=False):
                    folders.append(path)
                    prefixes.append(f"{path}/")
                else:
                    files[path] = Stamp.of(entry.stat(follow_symlinks=False))
    return Listing(files, folders)


def _folders_of(paths: Iterable[str]) -> set[str]:
    return {path.rpartition("/")[0] for path in paths}


def _write_executable(target: str, content: bytes) -> None:
    Path(target).write_bytes(content)
    os.chmod(target, 0o755)


def _copy(origin: str, target: str) -> None:
    """Copy a file, and let its owner write to the copy. Unlike shutil, share blocks where the file system can."""
    with open(origin, "rb", buffering=0) as reader:
        permissions = os.fstat(reader.fileno()).st_mode & 0o777
        handle = os.open(target, os.O_WRONLY | os.O_CREAT | os.O_EXCL, permissions | 0o200)
        with open(handle, "wb") as writer:
            try:
                while os.copy_file_range(reader.fileno(), writer.fileno(), _COPY_BLOCK):
                    pass
            except (AttributeError, OSError):  # not Linux, or across file systems
                shutil.copyfileobj(reader, writer)
