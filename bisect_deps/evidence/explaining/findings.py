"""What a rule finds, and the scale on which all rules say how sure they are."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from bisect_deps.evidence.explaining.diffs import diff_of_edit
from bisect_deps.evidence.explaining.releases import Edit

CERTAIN = 95  # the error names this very change
STRONG = 80  # the error points at it, so that nothing else need be looked for
LIKELY = 60
POSSIBLE = 45
FAINT = 30  # the least that is shown


@dataclass(frozen=True)
class Finding:
    path: str
    score: float
    reason: str
    diff: Callable[[], str]  # worked out only for the few that are shown
    edit: Edit | None = None  # None for a whole file, data or native code
    missing: str = ""  # the name that the failure misses, if this is its loss
    is_weak: bool = False  # it is only near the failure


def found_in(edit: Edit, score: float, reason: str, *focus: str, missing: str = "") -> Finding:
    """Return a finding about a definition. Its diff leads with a line that holds the most of `focus`."""
    diff = partial(diff_of_edit, edit, focus, only_focus=bool(missing))
    return Finding(edit.path, score, reason, diff, edit, missing)
