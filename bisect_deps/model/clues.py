"""A reason to suspect a change, or to suspect it less. `evidence/clues.py` has every kind."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Clue:
    """Clues move weight between suspects. Only runs clear or convict one."""

    name: str
    factor: float  # multiplies the change's weight
    points_at_package: bool = False  # strong enough to choose the culprit among changes that no mix separates
    means_unused: bool = False  # the failing run never imported the package
