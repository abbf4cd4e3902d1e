"""Picks, from all that differs between the last good release and the first bad one, what explains the failure.

Each rule reads the failure and the two releases' files, and yields findings with a score (see `findings.py`):

1. The error points at the change: a name, a library or a file that went, other parameters, new words, or a frame.
2. If none of those is strong, the changed code and data near the failure are ranked.

The best three are shown, from different files where those score nearly as well. One that scores far below the best is
left out, and so is any below a fixed floor, since a misleading hunk is worse than none. Nothing is imported or run.
"""

from bisect_deps.evidence.explaining.explanation import Explanation, explain
from bisect_deps.evidence.explaining.failure import Failure

__all__ = ["Explanation", "Failure", "explain"]
