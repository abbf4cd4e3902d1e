"""Finds the code that relied on the culprit's old behaviour: a package's, or the user's own."""

from __future__ import annotations

import re
from collections.abc import Collection

from bisect_deps.evidence.failures import Frame
from bisect_deps.evidence.listings import Listing
from bisect_deps.evidence.runs import FailedRun
from bisect_deps.model.results import Consumer

_MOST_BYTES_OF_A_MODULE = 1 << 20


def find_consumer(failed: FailedRun, culprits: Collection[str], below: Collection[str] = ()) -> Consumer | None:
    """Return the package that owns the consumer's frame, unless that frame is the user's own."""
    frame = consumers_frame(failed, culprits, below)
    file = failed.package_file(frame) if frame else None
    if not file:
        return None
    return Consumer(file.package, failed.listings[file.package].version, file.path)


def consumers_frame(failed: FailedRun, culprits: Collection[str], below: Collection[str] = ()) -> Frame | None:
    """Return the last frame outside the culprits, in the earliest exception of the chain that has one.

    `below` names the packages that the culprits require. Where the culprits ran, those only worked for them.
    """
    passed_over = set(culprits)
    if passed_over & failed.packages_in_frames:
        passed_over.update(below)
    for raised in failed.chain:
        for frame in reversed(raised.frames):
            file = failed.package_file(frame)
            if file and file.package not in passed_over:
                return frame
            if not file and frame.has_file and not failed.is_under_stdlib(frame):
                return frame
    return None


def may_use(failed: FailedRun, package: str, culprits: Collection[str]) -> bool:
    """Whether the failure or the package's code ties it to the culprits.

    With no tie it may only have reported the symptom, as a library does that waits for a process which crashed.
    """
    if failed.terms.missing or not failed.packages_in_frames.isdisjoint(culprits):
        return True
    if any(name not in failed.listings for name in culprits):  # it was removed, so its modules are not known
        return True
    modules = [module for name in culprits for module in failed.listings[name].top_modules]
    return any(_mentions(failed.listings[package], module) for module in modules)


def _mentions(listing: Listing, module: str) -> bool:
    word = re.compile(rf"\b{re.escape(module)}\b".encode())
    sources = [path for path in listing.files if path.endswith(".py")]
    return any(word.search(listing.read(path, _MOST_BYTES_OF_A_MODULE) or b"") for path in sources)
