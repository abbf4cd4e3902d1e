"""A run's temporary folders. A lock marks them as in use, so that a later run can remove those of a killed one."""

from __future__ import annotations

import fcntl
import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

PREFIX = "bisect-deps-"


def remove_tree(path: str | Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    if os.path.isdir(path) and not os.path.islink(path):  # a canary left read-only folders
        with suppress(OSError):
            for folder, subfolders, _ in os.walk(path):
                for each in (os.path.join(folder, name) for name in (".", *subfolders)):
                    if not os.path.islink(each):
                        os.chmod(each, 0o700)
        shutil.rmtree(path, ignore_errors=True)


def _lock(folder: Path, flags: int) -> int:
    handle = os.open(folder / ".lock", os.O_RDWR | os.O_CREAT, 0o600)  # NFS locks only what is open for writing
    try:
        fcntl.flock(handle, fcntl.LOCK_EX | flags)
    except OSError:
        os.close(handle)
        raise
    return handle


class Workspace:
    def __init__(self, parent: Path) -> None:
        parent.mkdir(parents=True, exist_ok=True)
        turn = _lock(parent, 0)  # or another run could sweep our folder before we have locked it
        try:
            self.folder = Path(tempfile.mkdtemp(prefix=PREFIX, dir=parent)).resolve()
            self._handle = _lock(self.folder, 0)
            for other in parent.glob(f"{PREFIX}*"):
                with suppress(OSError):
                    os.close(_lock(other, fcntl.LOCK_NB))
                    _remove(other)
        finally:
            os.close(turn)
        # Trials get their TMPDIR here, since a socket's path may be only about a hundred characters long.
        self.short = Path(tempfile.mkdtemp(prefix=PREFIX)).resolve()
        (self.folder / "short").symlink_to(self.short)

    def subfolder(self, name: str) -> Path:
        (self.folder / name).mkdir(exist_ok=True)
        return self.folder / name

    def close(self) -> None:
        _remove(self.folder)
        os.close(self._handle)


def _remove(folder: Path) -> None:
    short = (folder / "short").resolve()
    if short.name.startswith(PREFIX):
        remove_tree(short)
    remove_tree(folder)
