"""What the evidence needs to know of a release's files."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from types import MappingProxyType
from typing import Protocol


class Listing(Protocol):
    """The files of one release. Equal listings hold the same files, since what is counted in them is cached."""

    @property
    def version(self) -> str: ...

    @property
    def files(self) -> Collection[str]:
        """Each path, relative to site-packages."""

    @property
    def modules(self) -> Mapping[str, str]:
        """Each importable module, with its path."""

    @property
    def top_modules(self) -> Collection[str]:
        """The modules inside no other. In a namespace that is `cuda.bindings`, not `cuda`."""

    def read(self, path: str, limit: int) -> bytes | None:
        """Return up to `limit` bytes from the start of a file, or None if it cannot be read."""

    def recorded_digest(self, path: str) -> str:
        """Return the digest that the release itself gives for one of its files, or ""."""

    def __hash__(self) -> int: ...


class NoFiles:
    """The listing of a package that is not installed."""

    version = ""
    files = ()
    modules: Mapping[str, str] = MappingProxyType({})
    top_modules = ()

    def read(self, path: str, limit: int) -> None:
        return None

    def recorded_digest(self, path: str) -> str:
        return ""
