"""Finds the names that the other packages of a run take from the culprit, by their text alone."""

from __future__ import annotations

import re
from collections.abc import Iterator

from bisect_deps.evidence.explaining.failure import Failure, identifiers_in
from bisect_deps.evidence.explaining.releases import is_noise
from bisect_deps.evidence.listings import Listing

_MOST_BYTES_OF_A_FILE = 1 << 20
_MOST_BYTES = 16 << 20


def names_taken_from(culprit: Listing, failure: Failure) -> set[str]:
    """Return `a` and `b` for `from lib import a` and `lib.b()`."""
    tops = sorted({module.partition(".")[0] for module in culprit.top_modules})
    either = "|".join(map(re.escape, tops))
    use = re.compile(rf"from (?:{either})\b[\w.]* import (\([^()]*\)|.*)|(?<![\w.])(?:{either})\.([\w.]+)\(")
    imports = [f"{word} {top}".encode() for top in tops for word in ("import", "from")]
    names: set[str] = set()
    for source in _sources_beside(culprit, failure):
        if any(statement in source for statement in imports):
            for imported, called in use.findall(source.decode(errors="replace")):
                names.update(identifiers_in(imported or called))
    return names


def _sources_beside(culprit: Listing, failure: Failure) -> Iterator[bytes]:
    """Yield the modules of the other loaded packages, those in the traceback first and then the small ones."""
    run = failure.run
    loaded = [name for name in run.loaded or () if name in run.listings and run.listings[name] is not culprit]
    loaded.sort(key=lambda name: (name not in run.packages_in_frames, len(run.listings[name].files)))
    budget = _MOST_BYTES
    for name in loaded:
        for path in run.listings[name].files:
            if budget < 0:
                return
            if path.endswith(".py") and not is_noise(path):
                source = run.listings[name].read(path, _MOST_BYTES_OF_A_FILE) or b""
                budget -= len(source)
                yield source
