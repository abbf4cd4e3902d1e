"""A run's temporary folders. A lock marks them as in use, so that a later run can remove those of a killed one."""

from __future__ import annotations

import fcntl
import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

PREFIX = "bisect-deps-"
_SHORT_LINK = "short"  # in a workspace's folder: the link by which a later run finds its short folder


class Workspace:
    """Two new folders, which `close` removes.

    `folder` is inside `parent`. `short_folder` is in the system's temporary folder, and holds the trials' TMPDIR,
    since a socket's path may be only about a hundred characters long.
    """

    def __init__(self, parent: Path) -> None:
        parent.mkdir(parents=True, exist_ok=True)
        parent_lock = _lock(parent, wait=True)  # or another run could remove our folder before we have locked it
        try:
            self.folder = Path(tempfile.mkdtemp(prefix=PREFIX, dir=parent)).resolve()
            self._lock_handle = _lock(self.folder, wait=True)
            _remove_abandoned_workspaces(parent)
        finally:
            os.close(parent_lock)
        self.short_folder = Path(tempfile.mkdtemp(prefix=PREFIX)).resolve()
        (self.folder / _SHORT_LINK).symlink_to(self.short_folder)

    def subfolder(self, name: str) -> Path:
        """Return a folder inside the workspace, and create it if it is missing."""
        folder = self.folder / name
        folder.mkdir(exist_ok=True)
        return folder

    def close(self) -> None:
        _remove_workspace(self.folder)
        os.close(self._lock_handle)


def remove_tree(path: str | Path) -> None:
    """Remove as much of a folder as can be removed, even if a canary left read-only folders in it."""
    shutil.rmtree(path, ignore_errors=True)
    if os.path.isdir(path) and not os.path.islink(path):
        with suppress(OSError):
            _make_folders_writable(path)
        shutil.rmtree(path, ignore_errors=True)


def _make_folders_writable(top: str | Path) -> None:
    for folder, subfolders, _ in os.walk(top):
        for name in (".", *subfolders):  # a subfolder must be readable before the walk enters it
            path = os.path.join(folder, name)
            if not os.path.islink(path):
                os.chmod(path, 0o700)


def _lock(folder: Path, *, wait: bool) -> int:
    """Lock a folder until the returned handle is closed. Without `wait`, raise OSError if it is locked already."""
    operation = fcntl.LOCK_EX
    if not wait:
        operation |= fcntl.LOCK_NB
    handle = os.open(folder / ".lock", os.O_RDWR | os.O_CREAT, 0o600)  # NFS locks only what is open for writing
    try:
        fcntl.flock(handle, operation)
    except OSError:
        os.close(handle)
        raise
    return handle


def _remove_abandoned_workspaces(parent: Path) -> None:
    for folder in parent.glob(f"{PREFIX}*"):
        with suppress(OSError):  # a live run holds its lock
            os.close(_lock(folder, wait=False))
            _remove_workspace(folder)


def _remove_workspace(folder: Path) -> None:
    short_folder = (folder / _SHORT_LINK).resolve()
    if short_folder.name.startswith(PREFIX):  # never follow the link to a folder that is not ours
        remove_tree(short_folder)
    remove_tree(folder)
