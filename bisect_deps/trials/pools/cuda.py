"""Warnings about CUDA wheels, from the naming conventions that they share."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator

from bisect_deps.model.packages import Mix
from bisect_deps.trials.pools.gpus import Driver


def cuda_warnings(side: str, mix: Mix, driver: Driver | None) -> Iterator[str]:
    by_major: defaultdict[int, list[str]] = defaultdict(list)
    for package in mix.installed:
        if match := re.search(r"[-+](?:cu|cuda)(1\d)(?:x|\d)?(?![a-z\d])", f"{package.name} {package.version}"):
            by_major[int(match[1])].append(package.name)
    listed = {
        major: f"CUDA {major} ({', '.join(names[:3])}{', ...' * (len(names) > 3)})"
        for major, names in sorted(by_major.items())
    }
    if len(listed) > 1:
        yield f"warning: {side} holds packages for {' and '.join(listed.values())} side by side"
    if driver and listed and max(listed) > int(driver.cuda.split(".")[0]):
        yield f"warning: {side} holds packages for {listed[max(listed)]}; the driver has only CUDA {driver.cuda}"
