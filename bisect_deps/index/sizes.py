"""How much there is to download for a release, learnt without downloading it."""

from __future__ import annotations

import glob
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from bisect_deps.index.downloads import Downloads
from bisect_deps.index.releases import Releases
from bisect_deps.model.errors import BisectError
from bisect_deps.model.packages import Package, path_of


class Sizes:
    def __init__(self, releases: Releases) -> None:
        self._releases = releases
        self._uv = releases.uv

    @cached_property
    def uv_cache(self) -> Path:
        return Path(self._uv.run_or_raise(["cache", "dir"], "ask uv for its cache").strip()).absolute()

    def is_cached(self, package: Package) -> bool:
        """Whether uv's cache holds a wheel of this release, unpacked. uv has no command that tells."""
        wheel = glob.escape(f"{package.name}/{package.parsed_version}-") + "*"
        patterns = f"wheels-v*/pypi/{wheel}", f"wheels-v*/index/*/{wheel}"
        return any(path.is_dir() for pattern in patterns for path in self.uv_cache.glob(pattern))

    def size_of(self, package: Package) -> int | None:
        """Return the size of the release's file in bytes, or None if nobody says."""
        with suppress(BisectError, OSError):  # the fetch itself will meet the fault, and explain it
            if package.url:
                return self._size_at(package.url, package)
            if file := self._releases.file_of(package):
                return file.size or self._size_at(file.url, package)
        return None

    def _size_at(self, url: str, package: Package) -> int | None:
        if url.startswith("file:"):
            return path_of(url).stat().st_size
        if url.startswith(("http:", "https:")):
            return Downloads(self._uv, self._uv.access.indexes_for(package.indexes, package.name)).size_of(url)
        return None
