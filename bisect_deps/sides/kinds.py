"""Which kind of side a word names."""

from __future__ import annotations

import os
import re

from bisect_deps.sides.revisions import commit_named
from bisect_deps.snapshots.instants import is_instant, parse_release

_NEVER_A_REVISION = re.compile(r"now$|\d{4}-\d\d-\d\d($|[T ])")  # a tag of such a name is given as tags/NAME


def is_revision(side: str) -> bool:
    """Whether the side is a commit, a branch or a tag, with no path. A file of the same name comes first."""
    if os.path.lexists(side) or _NEVER_A_REVISION.match(side):
        return False
    return commit_named(side) is not None


def is_dated(side: str) -> bool:
    """Whether the side is the project's requirements as of some instant."""
    return is_revision(side) or is_instant(side)


def needs_resolving(side: str) -> bool:
    """Whether the side is an instant, a revision or a release, and not a record of what was installed."""
    return is_dated(side) or parse_release(side) is not None
