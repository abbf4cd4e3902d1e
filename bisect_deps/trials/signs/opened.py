"""Which data files and shared libraries a run opens.

The kernel tells us, through inotify. A hook inside Python would slow the canary down, and would miss what native code
opens: OpenSSL's certificates, say, or the libraries that a module links to. Other systems than Linux tell us nothing.
"""

from __future__ import annotations

import ctypes
import os
import struct
import sys
import threading
from collections.abc import Iterable

_IN_OPEN = 0x20
_EVENT = struct.Struct("iIII")  # the watch, the kind, a cookie, and the length of the name that follows
_MOST_FOLDERS = 2000  # the canary shares the user's allowance of watches, which may be as low as 8192
_READ_SIZE = 1 << 16
_SECONDS_BETWEEN_READS = 0.25  # the kernel keeps some thousands of events


class OpenWatch:
    """Notes which of the files are opened, by any process, from now until `finish`. Paths are relative to `root`."""

    def __init__(self, root: str, paths: Iterable[str]) -> None:
        self._paths = set(paths)
        self._folders: dict[int, str] = {}  # by watch
        self._opened: set[str] = set()
        self._finishing = threading.Event()
        self._finished = threading.Event()
        self._descriptor = self._watch(root)
        if self._descriptor < 0:
            self._finished.set()
        else:
            threading.Thread(target=self._read_until_finished, daemon=True).start()

    def finish(self) -> list[str]:
        """Stop watching, and return the files that were opened. Finishing twice does no harm."""
        self._finishing.set()
        self._finished.wait()
        return sorted(self._opened)

    def _watch(self, root: str) -> int:
        """Return the descriptor that gives the events, or a negative number if there will be none."""
        if sys.platform != "linux" or not self._paths:
            return -1
        libc = ctypes.CDLL(None)
        descriptor: int = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        if descriptor < 0:
            return descriptor
        folders = {os.path.dirname(path) for path in self._paths}
        shallow_first = sorted(folders, key=lambda folder: (folder.count("/"), folder))
        for folder in shallow_first[:_MOST_FOLDERS]:
            watch = libc.inotify_add_watch(descriptor, os.fsencode(os.path.join(root, folder)), _IN_OPEN)
            if watch >= 0:
                self._folders[watch] = folder
        return descriptor

    def _read_until_finished(self) -> None:
        try:
            while not self._finishing.wait(_SECONDS_BETWEEN_READS):
                self._read_events()
            self._read_events()
        finally:
            self._finished.set()
            os.close(self._descriptor)  # slow enough that the trial should not wait for it

    def _read_events(self) -> None:
        while True:
            try:
                events = os.read(self._descriptor, _READ_SIZE)
            except BlockingIOError:
                return
            self._note(events)
            if len(events) < _READ_SIZE // 2:  # that was all, and a busy canary must not keep us spinning
                return

    def _note(self, events: bytes) -> None:
        position = 0
        while position < len(events):
            watch, _, _, length = _EVENT.unpack_from(events, position)
            start = position + _EVENT.size
            position = start + length
            name = os.fsdecode(events[start:position].rstrip(b"\0"))
            path = os.path.join(self._folders.get(watch, ""), name)
            if path in self._paths:
                self._opened.add(path)
