"""Guesses from a consumer's files which of its releases first adapted to the culprit. That costs no runs.

Projects adapt in three ways. They drop or guard their use of a name that is gone, they take up a hook that is new, or
they rewrite the line that failed. The first of these that fits the failure decides.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass

from bisect_deps.evidence import uses
from bisect_deps.evidence.listings import Listing
from bisect_deps.evidence.names import names_in
from bisect_deps.evidence.runs import FailedRun
from bisect_deps.evidence.symbols import MOST_BYTES_OF_A_FILE, SearchTerms, Symbol, SymbolKind, count_symbols

HasAdapted = Callable[[Listing], bool]


@dataclass(frozen=True)
class Reliance:
    """What a failure shows of how the consumer relies on the culprit."""

    failed: FailedRun
    consumer: str
    culprit: str
    last_good: Listing | None  # the culprit's release that passed


@dataclass(frozen=True)
class _Site:
    """The consumer's code that one frame was running."""

    path: str
    code: ast.AST


def locate_adapted(
    reliance: Reliance, releases: int, listing_at: Callable[[int], Listing | None], most_downloads: int
) -> int | None:
    """Return the position of the first release that looks adapted, by halving. The one at 0 is known to fail.

    When the downloads run out, return the oldest adapted release among those that were seen.
    """
    low, high = 0, releases - 1
    current = listing_at(low)
    if current is None or most_downloads < 1:
        return None
    has_adapted = _test_for(reliance, current, lambda: listing_at(releases - 1))
    if has_adapted is None:
        return None
    for _ in range(most_downloads - 1):
        if high - low == 1:
            break
        middle = (low + high) // 2
        listing = listing_at(middle)
        if listing and has_adapted(listing):
            high = middle
        else:
            low = middle
    return high


def _test_for(reliance: Reliance, current: Listing, fetch_newest: Callable[[], Listing | None]) -> HasAdapted | None:
    """Return a test that the newest release meets and the current one does not, or None if there is none."""
    sites = _sites(reliance)
    for name in reliance.failed.terms.missing:
        name = name.rpartition(".")[2]
        if spellings := _failing_uses(name, sites, current):
            return _dropped_use(name, spellings, sites, current, fetch_newest())

    tests = [_mentions(hook) for hook in _new_hooks(reliance)]
    if sites:
        tests.append(_rewrote(sites[0]))
    for test in tests:
        if not test(current) and (newest := fetch_newest()) and test(newest):
            return test
    return None


def _sites(reliance: Reliance) -> list[_Site]:
    """Return the code of the consumer's frames, innermost first."""
    failed = reliance.failed
    sites = []
    for raised in failed.chain:
        for frame in reversed(raised.frames):
            file = failed.package_file(frame)
            if not file or file.package != reliance.consumer:
                continue
            tree = _tree(failed.listings[file.package], file.path)
            if tree and (code := uses.code_at(tree, frame.number)):
                sites.append(_Site(file.path, code))
    return sites


def _failing_uses(name: str, sites: Sequence[_Site], current: Listing) -> set[str]:
    """Return the uses of a name in the innermost frame that has any. Without frames, any use may have failed."""
    for site in sites:
        if found := uses.uses_of(name, site.code):
            return found
    if sites:
        return set()
    return {use for _, tree in _trees_with(name, current) for use in uses.uses_of(name, tree)}


def _dropped_use(
    name: str, spellings: Collection[str], sites: Sequence[_Site], current: Listing, newest: Listing | None
) -> HasAdapted | None:
    """Return a test for having no such use left, other than those that the newest release lives with."""

    def files_with_use(listing: Listing) -> set[str]:
        return {path for path, tree in _trees_with(name, listing) if uses.uses_of(name, tree) & set(spellings)}

    if newest is None:
        return None
    harmless = files_with_use(newest)
    if not harmless < files_with_use(current) or any(site.path in harmless for site in sites[:1]):
        return None
    return lambda listing: files_with_use(listing) <= harmless


def _new_hooks(reliance: Reliance) -> list[str]:
    """Return the names in the culprit's frames that its failing release defines, and its last good one did not."""
    failed = reliance.failed
    names: set[str] = set()
    for raised in failed.chain:
        for frame in raised.frames:
            file = failed.package_file(frame)
            if file and file.package == reliance.culprit:
                names.update(name.rpartition(".")[2] for name in names_in(frame.line))
    if not names or reliance.last_good is None:
        return []
    terms = SearchTerms((), tuple(sorted(names)), ())
    before = count_symbols(reliance.last_good, terms)
    after = count_symbols(failed.listings[reliance.culprit], terms)
    defined = [name for name in terms.subjects if after[Symbol(SymbolKind.DEFINITION, name)]]
    return [name for name in defined if not before[Symbol(SymbolKind.MENTION, name)]]


def _mentions(name: str) -> HasAdapted:
    terms = SearchTerms((), (name,), ())
    return lambda listing: count_symbols(listing, terms)[Symbol(SymbolKind.MENTION, name)] > 0


def _rewrote(site: _Site) -> HasAdapted:
    def has_adapted(listing: Listing) -> bool:
        if site.path not in listing.files:
            return True
        tree = _tree(listing, site.path)
        return tree is not None and not uses.holds(tree, site.code)

    return has_adapted


def _trees_with(name: str, listing: Listing) -> Iterator[tuple[str, ast.Module]]:
    """Yield the modules other than tests that have this name in their text, each with its path."""
    for path in listing.modules.values():
        if not path.endswith(".py") or "/tests/" in path:
            continue
        source = listing.read(path, MOST_BYTES_OF_A_FILE)
        if source and name.encode() in source and (tree := uses.parse(source)):
            yield path, tree


def _tree(listing: Listing, path: str) -> ast.Module | None:
    return uses.parse(listing.read(path, MOST_BYTES_OF_A_FILE))
