"""Finds the code that a failed run ran and that differs between releases, and the release in which it changed."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import NamedTuple

from bisect_deps.evidence.functions import FunctionChange, changed_functions
from bisect_deps.evidence.listings import Listing
from bisect_deps.evidence.runs import FailedRun
from bisect_deps.model.functions import MOST_KEPT_OF_AN_IMPORT, Function, Occasion


class NearestChange(NamedTuple):
    occasion: Occasion
    function: Function  # for compiled code, only the file of the module that it says it is from


def nearest_change(failed: FailedRun, good: Listing, bad: Listing) -> NearestChange | None:
    """Return the package's changed function that ran nearest to the canary's own code."""
    for occasion in Occasion:
        functions = tuple(functions_run(failed, bad, occasion))
        if not functions:
            continue
        if occasion is Occasion.COMPILED:
            return NearestChange(occasion, functions[0])
        if function := _first_changed(good, bad, functions):
            return NearestChange(occasion, function)
    return None


@lru_cache(maxsize=len(Occasion))  # several rules ask about one package in a row
def _first_changed(good: Listing, bad: Listing, functions: tuple[Function, ...]) -> Function | None:
    for change in changed_functions(good, bad, functions):
        return change.function
    return None


def functions_run(failed: FailedRun, listing: Listing, *occasions: Occasion) -> list[Function]:
    """Return the package's functions that ran on these occasions."""
    if failed.observation is None:
        return []
    functions = []
    for occasion in occasions:
        for path, names in failed.observation.functions.get(occasion.value, {}).items():
            if path in listing.files:
                functions += [Function(path, name) for name in names]
    return list(dict.fromkeys(functions))


def changes_run(failed: FailedRun, good: Listing, bad: Listing, *occasions: Occasion) -> Iterator[FunctionChange]:
    """Yield the package's functions that ran on these occasions, and differ from the good release's."""
    return changed_functions(good, bad, functions_run(failed, bad, *occasions))


def locate_changed_code(failed: FailedRun, releases: int, listing_at: Callable[[int], Listing | None]) -> int | None:
    """Return the position of the release that changed the code that ran, by halving. The first is good, the last bad.

    Return None if no one release changed half of that code, or if a listing that is needed cannot be had.
    """
    if not failed.observation or not failed.observation.functions:
        return None
    low, high = 0, releases - 1
    good, bad = listing_at(low), listing_at(high)
    if good is None or bad is None:
        return None
    functions = _most_telling_changes(failed, good, bad)
    if not functions:
        return None

    def count_changed(old: Listing, new: Listing) -> int:
        return len(list(changed_functions(old, new, functions)))

    last_good, first_bad = good, bad
    while high - low > 1:
        middle = (low + high) // 2
        listing = listing_at(middle)
        if listing is None:
            return None
        if count_changed(good, listing) < count_changed(listing, bad):
            low, last_good = middle, listing
        else:
            high, first_bad = middle, listing
    if 2 * count_changed(last_good, first_bad) < len(functions):
        return None
    return high


def _most_telling_changes(failed: FailedRun, good: Listing, bad: Listing) -> list[Function]:
    choices = [(Occasion.CALLED, Occasion.REACHED), (Occasion.LATER,)]
    if len(functions_run(failed, bad, Occasion.IMPORT)) < MOST_KEPT_OF_AN_IMPORT:  # else it is only a sample
        choices.append((Occasion.IMPORT,))
    for occasions in choices:
        if changes := list(changes_run(failed, good, bad, *occasions)):
            return [change.function for change in changes]
    return []
