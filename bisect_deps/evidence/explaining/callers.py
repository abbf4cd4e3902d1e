"""Finds the names that the other packages of a run take from the culprit, by their text alone."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator

from bisect_deps.evidence.explaining.failure import Failure, identifiers_in
from bisect_deps.evidence.explaining.releases import is_noise
from bisect_deps.evidence.listings import Listing
from bisect_deps.evidence.names import names_used_by

_MOST_BYTES_OF_A_FILE = 1 << 20
_MOST_BYTES = 8 << 20
_IF_USED = 0.85
_IF_ONLY_LOADED = 0.55
_FEW_NAMES = 20


def names_taken_from(culprit: Listing, failure: Failure) -> dict[str, float]:
    """Return `a` and `b` for `from lib import a` and `lib.b()`, each with how likely the canary is to get there."""
    tops = sorted({module.partition(".")[0] for module in culprit.top_modules})
    either = "|".join(map(re.escape, tops))
    use = re.compile(rf"from (?:{either})\b[\w.]* import (\([^()]*\)|.*)|(?:{either})\.([\w.]+)\(")
    imports = [f"{word} {top}".encode() for top in tops for word in ("import", "from")]
    taken: defaultdict[str, set[str]] = defaultdict(set)
    for package, source in _sources_beside(culprit, failure):
        if any(statement in source for statement in imports):
            for imported, called in use.findall(source.decode(errors="replace")):
                taken[package].update(identifiers_in(imported or called))
    likelihoods: dict[str, float] = {}
    for package, names in taken.items():
        likelihood = _IF_USED if _is_used(package, failure) else _IF_ONLY_LOADED
        likelihood *= min(_FEW_NAMES / max(len(names), 1), 1) ** 0.5
        for name in names:
            likelihoods[name] = max(likelihood, likelihoods.get(name, 0))
    return likelihoods


def _is_used(package: str, failure: Failure) -> bool:
    used = {name.partition(".")[0] for name in names_used_by(failure.canary_source)}
    tops = {module.partition(".")[0] for module in failure.run.listings[package].top_modules}
    return package in failure.run.packages_in_frames or not used.isdisjoint(tops)


def _sources_beside(culprit: Listing, failure: Failure) -> Iterator[tuple[str, bytes]]:
    """Yield the modules of the other loaded packages, those that the canary uses first and then the small ones."""
    run = failure.run
    loaded = [name for name in run.loaded or () if name in run.listings and run.listings[name] is not culprit]
    loaded.sort(key=lambda name: (not _is_used(name, failure), len(run.listings[name].files)))
    budget = _MOST_BYTES
    for name in loaded:
        for path in run.listings[name].files:
            if budget < 0:
                return
            if path.endswith(".py") and not is_noise(path):
                source = run.listings[name].read(path, _MOST_BYTES_OF_A_FILE) or b""
                budget -= len(source)
                yield name, source
