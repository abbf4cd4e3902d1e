"""Every release that a run needs, installed once by uv. No canary ever sees these files."""

from __future__ import annotations

import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus
from pathlib import Path

from bisect_deps.index.interpreter import Interpreter
from bisect_deps.index.uv import Uv
from bisect_deps.installs.base_env import BaseEnv
from bisect_deps.installs.clashes import find_clashes
from bisect_deps.installs.contents import Broken, Contents, Unavailable
from bisect_deps.installs.installer import Attempt, Installer, Order
from bisect_deps.installs.local_versions import may_mean_a_local_build
from bisect_deps.installs.mishaps import Mishaps
from bisect_deps.model.packages import Mix, Package

Fetched = Contents | Broken | Unavailable

_BATCHES_AT_ONCE = 4


class Store:
    """Installs releases in batches, and remembers what came of each. Several threads may use it at once."""

    def __init__(self, uv: Uv, interpreter: Interpreter, base: Interpreter | None, folder: Path) -> None:
        self.uv = uv
        self.base = BaseEnv(base)
        self._installer = Installer(uv, interpreter.executable, folder)
        self._mishaps = Mishaps(self._installer, interpreter)
        self._fetched: dict[Order, Fetched] = {}
        self._lock = threading.Lock()
        self.before_fetch: Callable[[Sequence[Package]], None] = lambda packages: None  # it may raise to refuse

    def fetch(self, packages: Iterable[Package]) -> dict[Package, Fetched]:
        """Fetch the packages, other than build tools. Each build chooses its own tools."""
        return self._fetch([Order(package) for package in packages if not package.builds])

    def fetch_mix(self, mix: Mix) -> dict[Package, Fetched]:
        """Fetch the packages that a mix installs. Each build uses the mix's tools for it."""
        orders = []
        for package in mix.installed:
            if package.is_built or package.is_local:
                orders.append(Order(package, mix.tools_for(package.name)))
            else:
                orders.append(Order(package))
        return self._fetch(orders)

    def contents(self, mix: Mix) -> dict[str, Contents]:
        """Fetch a mix, and return those of its packages that could be installed, by name."""
        fetched = self.fetch_mix(mix)
        return {package.name: result for package, result in fetched.items() if isinstance(result, Contents)}

    def remember(self, package: Package, tools: frozenset[Package], fetched: Fetched) -> None:
        """File a build under the tools that it chose, so that it is not repeated when those are asked for."""
        self._fetched[Order(package, tools)] = fetched

    def forget(self, package: Package) -> None:
        """Have the next `fetch` of this package install it again."""
        self._fetched.pop(Order(package), None)

    def _fetch(self, orders: Sequence[Order]) -> dict[Package, Fetched]:
        # A thread that needs nothing new does not wait for the installs of another.
        if self._missing(orders):
            with self._lock:
                self._take_without_installing(self._missing(orders))
                self.before_fetch([order.package for order in self._missing(orders)])
                self._install_all(self._batches(self._missing(orders)))
        return {order.package: self._fetched[order] for order in orders}

    def _missing(self, orders: Sequence[Order]) -> list[Order]:
        return [order for order in dict.fromkeys(orders) if order not in self._fetched]

    def _take_without_installing(self, orders: list[Order]) -> None:
        for order in orders:
            if contents := self.base.match(order.package):
                self._fetched[order] = contents

    def _batches(self, orders: list[Order]) -> list[list[Order]]:
        """Group the orders that one run of uv can install: same indexes, same instant, and no name twice."""
        batches: defaultdict[Hashable, list[Order]] = defaultdict(list)
        times_seen: Counter[str] = Counter()
        for order in orders:
            package = order.package
            times_seen[package.name] += 1
            if package.is_built or package.is_local:
                batches[order] = [order]
            else:
                indexes = self.uv.access.indexes_for(package.indexes, package.name)
                batches[indexes, package.as_of, times_seen[package.name]].append(order)
        return list(batches.values())

    def _install_all(self, batches: list[list[Order]]) -> None:
        pool = ThreadPoolExecutor(_BATCHES_AT_ONCE)
        try:
            for future in [pool.submit(self._install, batch) for batch in batches]:
                future.result()
        finally:
            # After an error or Ctrl-C, do not wait for the other batches: closing `Uv` ends them.
            pool.shutdown(wait=False, cancel_futures=True)

    def _install(self, batch: list[Order], *, thorough: bool = False, exact: bool = True) -> None:
        """Record a result for every order in the batch, with as many runs of uv as that takes."""
        attempt = self._attempt(batch, thorough=thorough, exact=exact)
        if attempt.reply.is_unreadable_archive and len(batch) == 1:  # the next download may arrive whole
            attempt = self._attempt(batch, thorough=thorough, exact=exact)
        if attempt.reply.ok:
            self._record_installed(attempt, thorough=thorough)
        elif attempt.missed_a_version and not thorough:
            self._install(batch, thorough=True)
        elif len(batch) > 1:
            # uv stops at the first package that it cannot have; we want to know of each.
            for part in _split(batch, attempt.blamed()):
                self._install(part, thorough=thorough)
        elif attempt.missed_a_version and exact and may_mean_a_local_build(batch[0].package):
            self._install(batch, thorough=True, exact=False)
        else:
            self._fetched[batch[0]] = self._failure_of(attempt)

    def _attempt(self, batch: list[Order], *, thorough: bool, exact: bool) -> Attempt:
        attempt = self._installer.install(batch, thorough=thorough, exact=exact)
        if attempt.ruled_out_its_tools:  # as when `recheck` tries a release that the project's pin keeps out
            return self._installer.install_overriding_tools(batch[0])
        return attempt

    def _failure_of(self, attempt: Attempt) -> Broken | Unavailable:
        """Return why a single order failed. Only a fault of the release itself makes it `Broken`."""
        package = attempt.at_fault
        if attempt.refusal and attempt.reply.withheld_with == HTTPStatus.FORBIDDEN:
            # A firewall that blocks one release answers as an index does whose login has expired.
            fetched = [order.package for order, result in self._fetched.copy().items() if isinstance(result, Contents)]
            if not self._mishaps.serves_other_releases(package, fetched):
                raise attempt.refusal
        if attempt.reply.is_unreadable_archive and not self._mishaps.was_published_broken(package):
            return Unavailable(
                f"the download of {package.requirement} cannot be unpacked, and no hash shows that it was published so"
            )
        return attempt.failure()

    def _record_installed(self, attempt: Attempt, *, thorough: bool) -> None:
        installed = attempt.installed()
        clashing: set[str] = set()
        for owners in find_clashes(installed, by_content=False).values():
            clashing.update(owners)
        for order in attempt.batch:
            if order.package.name in clashing:
                # Packages that share a path have overwritten each other, so each gets a folder of its own.
                self._install([order], thorough=thorough)
            else:
                self._fetched[order] = installed[order.package.name]


def _split(batch: list[Order], blamed: list[Order]) -> tuple[list[Order], list[Order]]:
    """Split a failed batch into the blamed orders and the rest, or in half if either part would be empty."""
    rest = [order for order in batch if order not in blamed]
    if blamed and rest:
        return blamed, rest
    middle = len(batch) // 2
    return batch[:middle], batch[middle:]
