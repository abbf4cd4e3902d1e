"""How likely each change, and each release, is to be the cause. Weights choose the next trial and prove nothing."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from itertools import pairwise

from bisect_deps.model.packages import Change, Key, Package
from bisect_deps.search.sources import Clues

DOUBT = 0.04  # the share of the weight that ignores all clues, which bounds what a misleading one can cost
DOMINANT = 0.6  # the share of the weight that makes one suspect worth a guess
WORTH_A_BET = 0.45  # the share at which a suspect is taken back in BAD at once
NEARLY_SURE = 0.85
STEP_DAMPING = 0.7  # a big version step says less about which package than about which release
HINT_FACTOR = 6  # how much a release whose files look bad outweighs all the others together
FIRST_YEAR = 1000  # a major version above this counts years
MANY_MAJORS = 15  # a project that has come this far raises its major version with most releases

# How likely a version step is to break something.
MAJOR_STEP = 6.0
ROUTINE_MAJOR_STEP = 2.0  # 20 to 21, or 0.3 to 0.4
MINOR_STEP = 1.0
PATCH_STEP = 0.2


def step_size(old: Package | None, new: Package | None) -> float:
    """Return how likely a version step is to break something, relative to a minor release."""
    first = old.parsed_version if old else None
    second = new.parsed_version if new else None
    if first is None or second is None:
        return MINOR_STEP
    if first.major != second.major:
        if first.major > FIRST_YEAR:
            return MINOR_STEP
        if first.major >= MANY_MAJORS:
            return ROUTINE_MAJOR_STEP
        return MAJOR_STEP
    if first.minor != second.minor:
        if first.major == 0:
            return ROUTINE_MAJOR_STEP
        return MINOR_STEP
    return PATCH_STEP


def weigh_steps(releases: Sequence[Package | None], first_bad_looking: int | None) -> list[float]:
    """Return one weight for each step between neighbouring releases."""
    weights = [step_size(old, new) for old, new in pairwise(releases)]
    if first_bad_looking:
        weights[first_bad_looking - 1] += HINT_FACTOR * sum(weights)
    return weights


class Suspicion:
    """What the clues of one failure make of the changes."""

    def __init__(self, changes: Sequence[Change], clues: Clues) -> None:
        self._clues = clues
        raw = {}
        for change in changes:
            from_clues = math.prod(clue.factor for clue in clues.get(change.key, ()))
            raw[change.key] = step_size(change.good, change.bad) ** STEP_DAMPING * from_clues
        total = sum(raw.values())
        self._weights = {key: (1 - DOUBT) * weight / total + DOUBT / len(raw) for key, weight in raw.items()}
        distinct_clues = {frozenset(clues.get(change.key, ())) for change in changes}
        self.is_blind = len(distinct_clues) <= 1  # no clue sets one change apart from another

    def weight(self, keys: Iterable[Key]) -> float:
        """Return these changes' share of the suspicion. One that the sides do not have gets an even share."""
        return sum(self._weights.get(key, 1 / len(self._weights)) for key in keys)

    def is_named(self, key: Key) -> bool:
        """Whether the failure itself points at this package."""
        return any(clue.points_at_package for clue in self._clues.get(key, ()))

    def is_unused(self, key: Key) -> bool:
        return any(clue.means_unused for clue in self._clues.get(key, ()))
