"""What one side had installed."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from bisect_deps.model.packages import Mix, Package


@dataclass(frozen=True)
class Snapshot:
    """What was installed on one side."""

    source: str
    packages: tuple[Package, ...]
    notes: tuple[str, ...] = ()
    facts: Mapping[str, str] = field(default_factory=dict)  # what we can show but not search, such as "Python"
    instant: datetime | None = None
    install_order: tuple[str, ...] = ()  # where a log shows it
    site_packages: str | None = None  # where the side is a real environment
    conda_packages: Mapping[str, str] = field(default_factory=dict)  # their versions: shown, and not searched

    @property
    def mix(self) -> Mix:
        return Mix(frozenset(self.packages))
