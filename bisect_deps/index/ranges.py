"""Reads parts of a file on a server, so that `zipfile` can take one member out of a large wheel."""

from __future__ import annotations

import io
from collections.abc import Callable

_LEAST_READ = 64 * 1024  # zipfile reads a member's header in pieces, and each request has its delay


class RangedFile(io.RawIOBase):
    """`fetch` returns the bytes from a start up to an end, which it leaves out."""

    def __init__(self, size: int, fetch: Callable[[int, int], bytes]) -> None:
        self._size = size
        self._fetch = fetch
        self._position = 0
        self._parts: dict[int, bytes] = {}  # by where each starts

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origins = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._size}
        self._position = max(origins[whence] + offset, 0)
        return self._position

    def read(self, size: int = -1) -> bytes:
        start, end = self._position, self._size
        if size >= 0:
            end = min(start + size, end)
        if start >= end:
            return b""
        first = self._part_holding(start, end)
        self._position = end
        return self._parts[first][start - first : end - first]

    def _part_holding(self, start: int, end: int) -> int:
        for first, part in self._parts.items():
            if first <= start and end <= first + len(part):
                return first
        first = max(min(start, self._size - _LEAST_READ), 0)  # an archive is read from its end backwards
        self._parts[first] = self._fetch(first, min(max(end, first + _LEAST_READ), self._size))
        return first
