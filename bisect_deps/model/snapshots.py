"""What one side had installed."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from bisect_deps.model.packages import Mix, Package

# `pip freeze` leaves these out: all of them before Python 3.12, and since then only pip.
HIDDEN_BY_FREEZE = frozenset({"pip", "setuptools", "wheel", "distribute"})


@dataclass(frozen=True)
class FailedInstall:
    """The install in whose error a log ends."""

    package: str | None  # if the log names it
    chosen: tuple[Package, ...]  # what the installer had settled on by then

    @property
    def description(self) -> str:
        if self.package:
            return f"a failed install of {self.package}"
        return "a failed install"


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
    failed_install: FailedInstall | None = None
    error_output: str = field(default="", repr=False)  # the part of a log that shows its last Python error
    is_partial: bool = False  # the record shows only some of the Python packages
    present_otherwise: frozenset[str] = frozenset()  # names that it shows as conda's, or as the project's own

    def may_hide(self, name: str) -> bool:
        """Whether a package that is not among `packages` may have been installed all the same."""
        return self.is_partial or name in self.present_otherwise

    @property
    def mix(self) -> Mix:
        return Mix(frozenset(self.packages))
