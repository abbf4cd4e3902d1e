"""The store for a command that must run no package's code."""

from __future__ import annotations

from bisect_deps.installs.contents import Unavailable
from bisect_deps.installs.installer import Order
from bisect_deps.installs.store import Store
from bisect_deps.model.packages import Package


class WheelStore(Store):
    """Unpacks wheels, and nothing else. Its `Uv` must refuse builds, since an index may hold only an sdist."""

    def _take_without_installing(self, orders: list[Order]) -> None:
        for order in orders:
            if _needs_a_build(order.package):
                self._fetched[order] = Unavailable("it would have to be built")


def _needs_a_build(package: Package) -> bool:
    if package.url:
        return not package.path.name.endswith(".whl")
    return package.is_built
