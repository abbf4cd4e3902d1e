"""Says what the user's files resolve to, once they are edited."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from bisect_deps.index.interpreter import Interpreter
from bisect_deps.index.uv import Uv
from bisect_deps.model.events import Listener
from bisect_deps.model.packages import Mix, Package
from bisect_deps.pins.edits import Edits
from bisect_deps.snapshots.target import Target


@dataclass(frozen=True)
class Request:
    edits: Edits  # the files as edited; with no change in them, this is the project as it stands
    roots: Sequence[Path]  # the files that people install from
    prefer: Mix  # versions to keep wherever the files allow them
    watch: Collection[str] = ()  # the packages whose bad releases must be out of reach
    upgrade: Collection[str] = ()  # take the newest release that the files allow, whatever `prefer` or a lock has
    also: Collection[str] = ()  # names to ask for as well, where the files only constrain


@dataclass(frozen=True)
class Resolution:
    # By name: what the trials' Python gets, with the chosen extras and the default and chosen groups.
    # The project itself and its workspace's members are there as editable local packages, if its tool installs them.
    packages: Mapping[str, Package]
    # For each watched package, every version that some Python, extra, group or single install can end up with, when
    # the resolver keeps `prefer`'s version if it may. A package that nothing installs has none.
    reachable: Mapping[str, frozenset[str]]
    tool: str  # "uv", "poetry", "pdm" or "pip-tools"
    notes: tuple[str, ...] = ()  # for the user, such as that uv stood in for a tool that is not installed
    locks: Mapping[Path, bytes] = field(default_factory=dict)  # the project's locks, regenerated, moving nothing else


@dataclass(frozen=True)
class Checker:
    uv: Uv
    python: Interpreter
    target: Target
    environ: Mapping[str, str]  # the user's
    scratch: Path  # an empty folder, which is removed when the command ends
    listener: Listener

    def resolve(self, request: Request) -> Resolution:
        """Resolve the files. Raise `Unresolvable`, with the tool's own reason, if they have no solution."""
        raise NotImplementedError
