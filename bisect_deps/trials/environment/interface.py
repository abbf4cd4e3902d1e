"""What a worker needs from an environment, of whatever kind."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from bisect_deps.index.interpreter import Interpreter
from bisect_deps.installs.contents import Contents
from bisect_deps.trials.environment.imports import Imports

VariableChanges = dict[str, str | None]  # the variables to set, and with None those to unset


@dataclass(frozen=True)
class InstallPlan:
    """Everything that an environment must hold for one trial. Paths are relative to site-packages."""

    packages: Mapping[str, Contents]  # by name
    winners: frozenset[tuple[str, str]]  # a clashing path, and the package whose copy stays
    loose_files: Mapping[str, str]  # files of the base environment that no package owns, with the folder of each


class Environment(Protocol):
    """An interpreter and its packages, used by one trial at a time. Call `sync` before anything else."""

    @property
    def interpreter(self) -> Interpreter:
        """The Python that the canary runs on."""

    @property
    def root(self) -> str:
        """The folder that holds the whole environment."""

    @property
    def site_packages(self) -> str:
        """The folder that holds the packages."""

    def sync(self, plan: InstallPlan) -> None:
        """Undo whatever the last trial did, and hold exactly the plan's files."""

    def activation(self, user_environ: Mapping[str, str]) -> VariableChanges:
        """Return the changes to the user's variables that make a command use this environment."""

    def clear_bytecode(self) -> None:
        """Forget everything that earlier trials compiled."""

    def installed(self) -> dict[str, str]:
        """Return the metadata folder of each package that is there at this moment, by name."""

    def edited_files(self) -> list[str]:
        """Return the files in site-packages that were changed or removed since `sync`."""

    def collect_imports(self, trial_folder: Path, packages: Mapping[str, Contents]) -> Imports:
        """Return which of the packages the trial imported, and from where. Call it once, after the canary."""

    def check_base_is_intact(self, since_ns: int) -> None:
        """Raise BisectError if a file of the base environment was written to after this time."""
