"""Fetches the releases that later trials may need, while the canary runs."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from contextlib import suppress

from bisect_deps.installs.store import Store
from bisect_deps.model.errors import BisectError
from bisect_deps.model.packages import Package


class Prefetcher:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._expected: Sequence[Package] = ()
        self._threads: list[threading.Thread] = []

    def expect(self, packages: Sequence[Package]) -> None:
        """Remember what to fetch. To begin at once would hold up what the very next trial needs."""
        self._expected = packages

    def start(self) -> None:
        if self._expected:
            thread = threading.Thread(target=self._fetch, args=[self._expected], daemon=True)
            thread.start()
            self._threads.append(thread)
            self._expected = ()

    def close(self) -> None:
        for thread in self._threads:
            thread.join()

    def _fetch(self, packages: Sequence[Package]) -> None:
        with suppress(BisectError, OSError):  # if it matters, it will be asked for again and fail in the open
            self._store.fetch(packages)
