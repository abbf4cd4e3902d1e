"""Warnings about CUDA wheels, from the naming conventions that they share."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator

from bisect_deps.model.packages import Mix
from bisect_deps.trials.pools.gpus import Driver

# Captures the 12 in `nvidia-nccl-cu12`, `cupy-cuda12x` and `2.5.0+cu124`.
_CUDA_MAJOR = re.compile(r"[-+](?:cu|cuda)(1\d)(?:x|\d)?(?![a-z\d])")
_MOST_NAMES_LISTED = 3


def cuda_warnings(side: str, mix: Mix, driver: Driver | None) -> Iterator[str]:
    """Yield a sentence if the side mixes CUDA versions, and one if it needs a newer CUDA than the driver's."""
    names_by_major = _names_by_cuda_major(mix)
    if not names_by_major:
        return
    phrases = {major: _phrase(major, names) for major, names in sorted(names_by_major.items())}
    if len(phrases) > 1:
        yield f"{side} holds packages for {' and '.join(phrases.values())} side by side"
    newest = max(phrases)
    if driver and newest > driver.cuda_major:
        yield f"{side} holds packages for {phrases[newest]}; the driver has only CUDA {driver.cuda}"


def _names_by_cuda_major(mix: Mix) -> dict[int, list[str]]:
    names: defaultdict[int, list[str]] = defaultdict(list)
    for package in mix.installed:
        if match := _CUDA_MAJOR.search(f"{package.name} {package.version}"):
            names[int(match[1])].append(package.name)
    return names


def _phrase(major: int, names: list[str]) -> str:
    listed = names[:_MOST_NAMES_LISTED]
    if len(names) > _MOST_NAMES_LISTED:
        listed.append("...")
    return f"CUDA {major} ({', '.join(listed)})"
