"""Which kind of side a word names."""

from __future__ import annotations

from bisect_deps.snapshots.instants import is_instant, parse_release


def needs_resolving(side: str) -> bool:
    """Whether the side is an instant or a release, and not a record of what was installed."""
    return is_instant(side) or parse_release(side) is not None
