"""The files that a lock lists for its packages."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from bisect_deps.model.snapshots import Snapshot
from bisect_deps.snapshots.target import Target

_PLATFORM_TAGS = {"win32": ("win",), "darwin": ("macosx",), "linux": ("manylinux", "musllinux", "linux")}


@dataclass(frozen=True)
class LockSnapshot(Snapshot):
    """A side whose lock says which files to install, and may leave open which index lists them."""

    file_urls: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # by package; empty if it has only hashes


def is_for_another_platform(filenames: Sequence[str], target: Target) -> bool:
    """Whether a release has only wheels, and all of them are for other operating systems."""
    if not filenames or not all(name.endswith(".whl") for name in filenames):
        return False
    platform_tags = {name.removesuffix(".whl").rpartition("-")[2] for name in filenames}
    if "any" in platform_tags:
        return False
    own_tags = _PLATFORM_TAGS.get(target.markers()["sys_platform"])
    return own_tags is not None and not any(tag.startswith(own_tags) for tag in platform_tags)
