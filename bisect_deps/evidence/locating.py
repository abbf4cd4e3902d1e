"""Guesses the first bad release from the releases' files, which costs downloads and no runs."""

from __future__ import annotations

from collections.abc import Callable

from bisect_deps.evidence.listings import Listing
from bisect_deps.evidence.symbols import SearchTerms, count_symbols, telling_symbol


def locate(terms: SearchTerms, releases: int, listing_at: Callable[[int], Listing | None]) -> int | None:
    """Return the position of the first release that looks bad, by halving. The first is good and the last is bad.

    Return None if their files do not explain the error, or if a listing that is needed cannot be had.
    """
    low, high = 0, releases - 1
    good, bad = listing_at(low), listing_at(high)
    if good is None or bad is None:
        return None
    symbol = telling_symbol(good, bad, terms)
    if symbol is None:
        return None
    good_count = count_symbols(good, terms)[symbol]
    bad_count = count_symbols(bad, terms)[symbol]
    while high - low > 1:
        middle = (low + high) // 2
        listing = listing_at(middle)
        if listing is None:
            return None
        count = count_symbols(listing, terms)[symbol]
        if abs(count - good_count) < abs(count - bad_count):
            low = middle
        else:
            high = middle
    return high
