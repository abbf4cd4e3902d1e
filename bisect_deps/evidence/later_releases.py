"""Tells from a later release's files that a run of it would be wasted."""

from __future__ import annotations

from bisect_deps.evidence.listings import Listing
from bisect_deps.evidence.symbols import SearchTerms, Symbol, SymbolKind, count_symbols, telling_symbol


def is_still_lost(terms: SearchTerms, last_good: Listing, first_bad: Listing, later: Listing) -> bool:
    """Whether the missing name went with the first bad release, and has not come back in any form.

    An error's words tell nothing here, since they often stay when the fault is mended.
    """
    lost = telling_symbol(last_good, first_bad, terms)
    if lost is None or lost.kind is SymbolKind.PHRASE:
        return False
    when_lost, now = count_symbols(first_bad, terms), count_symbols(later, terms)
    mention = Symbol(SymbolKind.MENTION, lost.text.rpartition(".")[2])  # a shim need not define the name
    return now[lost] <= when_lost[lost] and now[mention] <= when_lost[mention]
