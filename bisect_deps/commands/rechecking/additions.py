"""What a canary needs besides the files that hold the pins: the project, its parts, and other requirements."""

from __future__ import annotations

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from bisect_deps.evidence.programs import modules_started_by, programs_started_by
from bisect_deps.model.errors import BisectError
from bisect_deps.model.events import Listener
from bisect_deps.model.options import Options
from bisect_deps.model.packages import normalise
from bisect_deps.pins.files import open_editor
from bisect_deps.sides.finding.locks import project_folder
from bisect_deps.sides.finding.own_requirements import OwnRequirements
from bisect_deps.sides.finding.parts import Kind
from bisect_deps.sides.projects import is_project_file, project_in


@dataclass(frozen=True)
class Additions:
    files: tuple[Path, ...] = ()  # absolute
    lines: tuple[str, ...] = ()
    extras: tuple[str, ...] = ()  # besides those that the options choose
    groups: tuple[str, ...] = ()
    project: str | None = None  # the folder of the project to install


def named_additions(options: Options, roots: Sequence[Path], listener: Listener) -> Additions:
    """Return what the options ask for, whether a pin recorded them or the user gave them."""
    files = []
    for name in options.requirements:
        if can_be_resolved(Path(name)):
            files.append(Path(os.path.abspath(name)))
        else:
            listener.note(f"{name} is left out: the pin records it, but it is gone or is no list of requirements now")
    names_a_part = options.extra or options.group or options.all_extras or options.all_groups
    names_a_member = options.package or options.all_packages
    has_project = any(is_project_file(str(file)) for file in (*roots, *files))
    lacks_project = options.project or ((names_a_part or names_a_member) and not has_project)
    if lacks_project and (project := project_in(project_folder(options))):
        files.append(project.file)
    return Additions(_new_among(files, roots), project=options.project)


def with_own_requirements(additions: Additions, own: OwnRequirements, roots: Sequence[Path]) -> Additions:
    """Add what a bisection with no sides would resolve."""
    files = [*additions.files, *(Path(os.path.abspath(file)) for file in own.files)]
    additions = replace(
        additions,
        files=_new_among([file for file in files if can_be_resolved(file)], roots),
        lines=own.lines,
        extras=own.named(Kind.EXTRA),
        groups=own.named(Kind.GROUP),
    )
    if own.project and own.installs_project and not additions.project:
        return replace(additions, project=str(own.project.folder))
    return additions


def tools_to_add(command: str, own: OwnRequirements, installed: Collection[str]) -> list[str]:
    """Name the tools that the canary calls, that are not installed, and that the project's requirements supply."""
    called = {normalise(name) for name in programs_started_by(command) | modules_started_by(command)}
    supplied = [tool for tool in called if tool in own.undeclared or any(part.has(tool) for part in own.parts)]
    return sorted(tool for tool in supplied if tool not in installed)


def can_be_resolved(file: Path) -> bool:
    try:
        open_editor(file).entries()
    except BisectError:
        return False
    return os.path.isfile(file)


def _new_among(files: Sequence[Path], roots: Sequence[Path]) -> tuple[Path, ...]:
    """Return each file that is no root, once. A project's several files count as one."""
    by_identity = {_identity(file): file for file in files}
    known = {_identity(root) for root in roots}
    return tuple(file for identity, file in by_identity.items() if identity not in known)


def _identity(file: Path) -> Path:
    if is_project_file(str(file)):
        return file.parent.resolve()
    return file.resolve()
