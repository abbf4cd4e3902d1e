"""The store for --remote. No trial needs its files, so of most releases it holds only an outline."""

from __future__ import annotations

import tempfile
from collections.abc import Set
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bisect_deps.index.listings import File
from bisect_deps.index.releases import Releases
from bisect_deps.index.served import open_served
from bisect_deps.installs import outlines
from bisect_deps.installs.installer import Order
from bisect_deps.installs.local_versions import file_to_install
from bisect_deps.installs.outlines import Outline
from bisect_deps.installs.store import Store
from bisect_deps.model.events import Listener
from bisect_deps.model.packages import Package, path_of

SMALL = 20 << 20  # bytes of a wheel that is worth fetching for its clues
_OUTLINES_AT_ONCE = 8
_TRIES = 3


class RemoteStore(Store):
    """Whatever has no outline is installed as usual, which also finds out what is wrong with it."""

    def __init__(self, releases: Releases, folder: Path, listener: Listener) -> None:
        super().__init__(releases.uv, releases.interpreter, None, folder)
        self._releases = releases
        self._folder = folder
        self._listener = listener
        self._outlines: dict[Order, Outline | None] = {}
        self._wanted_whole: Set[str] = frozenset()

    def expect_reading(self, names: Set[str]) -> None:
        """From now on, fetch these packages whole if they are small, so that clues can be read from their code."""
        # Beside a release that cannot be read, one that can would seem to have gained or lost every name.
        large = {order.package.name for order, outline in self._outlines.items() if outline and not _is_small(outline)}
        self._wanted_whole = names - large
        for order, outline in self._outlines.items():
            if outline and order.package.name in self._wanted_whole:
                self._fetched.pop(order, None)

    def _take_without_installing(self, orders: list[Order]) -> None:
        new = [order for order in orders if order not in self._outlines]
        pool = ThreadPoolExecutor(_OUTLINES_AT_ONCE)
        try:
            self._outlines.update(zip(new, pool.map(self._outline, new), strict=True))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
        for order in orders:
            outline = self._outlines[order]
            if outline and not (order.package.name in self._wanted_whole and _is_small(outline)):
                self._fetched[order] = outline.as_contents(self._folder)

    def _outline(self, order: Order) -> Outline | None:
        package = order.package
        file = self._file_of(package)
        if not file:
            return None
        for _ in range(_TRIES):  # one dropped connection should not cost the download of a whole wheel
            try:
                outline = self._read(package, file)
            except outlines.UNREADABLE:
                continue
            if outline and outline.describes(package.name):
                return outline
            break
        return None

    def _file_of(self, package: Package) -> File | None:
        if not package.url:
            return file_to_install(self._releases, package)
        is_archive = package.path.name.endswith((".whl", ".tar.gz"))
        if is_archive and package.url.startswith(("http:", "https:", "file:")):
            return File(package.path.name, package.url)
        return None

    def _read(self, package: Package, file: File) -> Outline | None:
        if file.url.startswith("file:"):
            if not path_of(file.url).is_file():
                return None
            with path_of(file.url).open("rb") as stream:
                return outlines.of_archive(stream, file.name)
        indexes = self.uv.access.indexes_for(package.indexes, package.name)
        with open_served(file.url, self.uv, indexes) as served:
            if file.name.endswith(".whl") and (outline := outlines.without_download(served, package.name)):
                return outline
            size = served.offer().size or 0
            if size > SMALL:
                self._listener.note(
                    f"downloading all {size >> 20} MiB of {file.name}, "
                    "since its index sends no metadata apart from the file"
                )
            with tempfile.TemporaryFile(dir=self._folder) as copy:
                served.copy_to(copy)
                return outlines.of_archive(copy, file.name)


def _is_small(outline: Outline) -> bool:
    return outline.wheel_size is not None and outline.wheel_size <= SMALL
