"""The git revision that a side was read from."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Revision:
    name: str  # as the user spelled it
    commit: str
    root: Path  # of the user's checkout
    code_changed: bool  # a tracked file other than a list of packages differs from the revision's
