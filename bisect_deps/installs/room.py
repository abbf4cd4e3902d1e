"""Says how large a large fetch is before it begins, and refuses one that the disk cannot hold."""

from __future__ import annotations

import shutil
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

from bisect_deps.index.sizes import Sizes
from bisect_deps.model.errors import BisectError
from bisect_deps.model.events import Listener
from bisect_deps.model.packages import Package
from bisect_deps.model.sizes import GIGABYTE, size_in_words

PATIENCE = 5.0  # seconds for all the sizes of one fetch
UNPACKED_PER_BYTE = 2  # a rule of thumb for wheels of native code
_ASKED_AT_ONCE = 16
_MOST_NAMED = 3


class Room:
    """`store` is the folder that releases are installed into. The trials' venvs are on the same disk."""

    def __init__(self, sizes: Sizes, store: Path, listener: Listener) -> None:
        self._sizes = sizes
        self._store = store
        self._listener = listener

    def check(self, packages: Sequence[Package]) -> None:
        """Look at what is about to be fetched. A release that uv has already costs no request."""
        wanted = [package for package in packages if not package.is_local and not self._sizes.is_cached(package)]
        sizes = self._measure(wanted)
        total = sum(sizes.values())
        if not total:
            return
        self._refuse_what_cannot_fit(sizes)
        if total >= GIGABYTE:
            amount = size_in_words(total)
            if len(sizes) < len(wanted):
                amount = f"at least {amount}"
            self._listener.note(f"fetching {amount} ({_largest(sizes)})")
            self._warn_of_what_may_not_fit(total)

    def _measure(self, packages: Sequence[Package]) -> dict[Package, int]:
        """Return the sizes that can be learnt in time."""
        pool = ThreadPoolExecutor(_ASKED_AT_ONCE)
        try:
            asked = {pool.submit(self._sizes.size_of, package): package for package in packages}
            answered, _ = wait(asked, timeout=PATIENCE)
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
        return {asked[future]: size for future in answered if (size := future.result())}

    def _refuse_what_cannot_fit(self, sizes: Mapping[Package, int]) -> None:
        """Refuse only what is certain: no release is smaller unpacked, and each disk gets all of them."""
        total = sum(sizes.values())
        disks = (self._store, "--state-dir"), (self._sizes.uv_cache, "UV_CACHE_DIR")
        for folder, setting in disks:
            free = _free_space(folder)
            if total > free:
                raise BisectError(
                    f"{size_in_words(total)} must be fetched ({_largest(sizes)}), and the disk of {folder} has only "
                    f"{size_in_words(free)} free. Make room (`bisect-deps cache --clear`, `uv cache prune`), choose "
                    f"another disk with {setting}, or use what is installed with --base-env."
                )

    def _warn_of_what_may_not_fit(self, total: int) -> None:
        unpacked = total * UNPACKED_PER_BYTE
        with_a_trials_copy = unpacked * 2
        for folder, needed in (self._store, with_a_trials_copy), (self._sizes.uv_cache, unpacked):
            free = _free_space(folder)
            if needed > free:
                self._listener.warning(
                    f"once unpacked, these releases may take {size_in_words(needed)}, and the disk of {folder} has "
                    f"{size_in_words(free)} free; `bisect-deps cache --clear` and `uv cache prune` make room"
                )
                return


def _largest(sizes: Mapping[Package, int]) -> str:
    in_order = sorted(sizes, key=lambda package: (-sizes[package], package.name, package.version))
    phrases = [f"{package.requirement} {size_in_words(sizes[package])}" for package in in_order[:_MOST_NAMED]]
    if len(in_order) > _MOST_NAMED:
        phrases.append(f"and {len(in_order) - _MOST_NAMED} more")
    return ", ".join(phrases)


def _free_space(folder: Path) -> float:
    """Return the free bytes where this folder is, or will be."""
    nearest = next(path for path in (folder, *folder.parents) if path.exists())
    usage = shutil.disk_usage(nearest)
    if not usage.total:  # some network and FUSE file systems do not say
        return float("inf")
    return usage.free
