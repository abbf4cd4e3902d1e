"""Amounts of disk space, and what takes them up."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

GIGABYTE = 10**9
_UNITS = (("TB", 10**12), ("GB", GIGABYTE), ("MB", 10**6), ("kB", 10**3))


def size_in_words(size: float) -> str:
    for unit, unit_size in _UNITS:
        if size >= unit_size:
            return f"{size / unit_size:.1f} {unit}"
    return f"{size} B"


@dataclass(frozen=True)
class Amount:
    count: int = 0
    size: int = 0  # in bytes


@dataclass(frozen=True)
class Cache:
    """What we keep in the state folder."""

    folder: Path
    journals: Amount
    logs: Amount  # a folder for each command
    workspaces: Amount  # of searches that run, or that were killed
    running: int  # how many searches use the folder now
    freed: int | None = None  # the bytes that clearing removed, if it was asked for

    @property
    def size(self) -> int:
        return self.journals.size + self.logs.size + self.workspaces.size
