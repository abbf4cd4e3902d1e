"""Finds the code that relied on the culprit's old behaviour: a package's, or the user's own."""

from __future__ import annotations

from collections.abc import Collection

from bisect_deps.evidence.failures import Frame
from bisect_deps.evidence.runs import FailedRun
from bisect_deps.model.results import Consumer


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
