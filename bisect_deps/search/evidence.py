"""How much each kind of clue counts. Clues move weight between suspects; only runs clear or convict one."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from itertools import pairwise

from bisect_deps.model.clues import Clue
from bisect_deps.model.packages import Change, Package, parse_version

DOUBT = 0.04  # the share of the weight that ignores all clues, which bounds what a misleading one can cost
Clues = Mapping[str, Collection[Clue]]


def step_size(old: Package | None, new: Package | None) -> float:
    """How likely a version step is to break something, relative to a minor release."""
    first, second = (parse_version(package.version) if package else None for package in (old, new))
    if first is None or second is None:
        return 1.0
    if first.major != second.major:
        # A number this high counts years, or goes up with most releases.
        return 1.0 if first.major > 1000 else 2.0 if first.major >= 15 else 6.0
    if first.minor != second.minor:
        return 2.0 if first.major == 0 else 1.0
    return 0.2


def weigh_changes(changes: Sequence[Change], clues: Clues) -> dict[str, float]:
    raw = {
        change.key: step_size(change.good, change.bad) ** 0.7
        * math.prod(clue.factor for clue in clues.get(change.key, ()))
        for change in changes
    }
    total = sum(raw.values())
    return {key: (1 - DOUBT) * weight / total + DOUBT / len(raw) for key, weight in raw.items()}


def weigh_steps(packages: Sequence[Package | None], hinted: int | None) -> list[float]:
    """One weight for each step between neighbouring releases. `hinted` is the first release that looks bad."""
    weights = [step_size(old, new) for old, new in pairwise(packages)]
    if hinted:
        weights[hinted - 1] += 6 * sum(weights)
    return weights


def is_blind(changes: Sequence[Change], clues: Clues) -> bool:
    """No clue sets one change apart from another."""
    return len({frozenset(clues.get(change.key, ())) for change in changes}) <= 1
