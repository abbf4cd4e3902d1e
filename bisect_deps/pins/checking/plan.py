"""What there is to resolve for the files that people install from."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from bisect_deps.index.resolving import Wanted
from bisect_deps.model.errors import BisectError
from bisect_deps.model.packages import Indexes
from bisect_deps.pins.checking.compiling import Install
from bisect_deps.pins.checking.project import Project
from bisect_deps.pins.checking.project_installs import ProjectInstalls
from bisect_deps.pins.editor import Editor
from bisect_deps.pins.editors.pyproject import PyprojectEditor
from bisect_deps.pins.editors.requirements import RequirementsEditor
from bisect_deps.pins.edits import Edits
from bisect_deps.snapshots.opening import open_document
from bisect_deps.snapshots.projects import PROJECT_FILES
from bisect_deps.snapshots.requirements import indexes_of, together
from bisect_deps.snapshots.target import Target


@dataclass
class Plan:
    installs: list[Install] = field(default_factory=list)  # together, in this order, they give the trials' packages
    projects: list[ProjectInstalls] = field(default_factory=list)

    def join_requirement_files(self) -> None:
        """Make the installs of plain requirements files part of another install if there is one, or else of one."""
        first = next((install for install in self.installs if not _is_of_plain_file(install)), self.installs[0])
        joining = [install for install in self.installs if install is not first and _is_of_plain_file(install)]
        files = [file for install in joining for file in install.wanted.files]
        lines = [line for install in joining for line in install.wanted.lines]
        wanted = replace(first.wanted, files=(*first.wanted.files, *files), lines=(*first.wanted.lines, *lines))
        others = [install for install in self.installs if install is not first and install not in joining]
        self.installs = [replace(first, wanted=wanted), *others]

    def counterpart_of(self, install: Install) -> Install | None:
        """Return what this plan has in place of another plan's install."""
        parts = [each for part in self.projects for each in (*part.each_part(), *part.published())]
        for each in *self.installs, *parts:
            if (each.label, each.folder) == (install.label, install.folder):
                return each
        return None


def make_plan(
    edits: Edits, roots: Sequence[Path], also: Collection[str], target: Target, preferred: Mapping[str, str]
) -> Plan:
    """List the installs. A root that only constrains applies to all the others, and the last asks for `also` too."""
    plan = Plan()
    constraint_files = []
    for root in roots:
        editor = edits.open(root)
        path = Path(os.path.abspath(root))
        if path.name in PROJECT_FILES:
            plan.projects.append(ProjectInstalls(Project(path, edits), preferred))
            plan.installs.append(plan.projects[-1].chosen(target))
        elif isinstance(editor, RequirementsEditor) and editor.holds_constraints:
            if editor.text and not editor.holds_build_constraints:
                constraint_files.append(str(path))
        elif isinstance(editor, PyprojectEditor):
            plan.installs.append(_install(editor, _entries_of(editor, target), target))
        else:
            plan.installs += _installs_of(editor, target)

    if not plan.installs:
        plan.installs.append(Install(" and ".join(map(os.path.relpath, roots)), Wanted(), Path.cwd()))
    for number, install in enumerate(plan.installs, start=1):
        wanted = replace(install.wanted, constraint_files=(*install.wanted.constraint_files, *constraint_files))
        if number == len(plan.installs):
            wanted = replace(wanted, lines=(*wanted.lines, *sorted(also)))
        plan.installs[number - 1] = replace(install, wanted=wanted)
    return plan


def _is_of_plain_file(install: Install) -> bool:
    """Whether the install is all that one requirements file asks for, and no command of a script or project."""
    return [os.path.relpath(file) for file in install.wanted.files] == [install.label] and (
        os.path.basename(install.label) not in PROJECT_FILES
    )


def _entries_of(editor: Editor, target: Target) -> Wanted:
    """Return the entries of a template or a copy of a pyproject.toml, which no tool reads under that name."""
    parts = [entry.group for entry in editor.entries() if entry.group]
    chosen = (None, *target.extras_among(parts), *target.groups_among(parts))
    entries = [entry for entry in editor.entries() if entry.group in chosen and not entry.for_builds]
    return Wanted(
        lines=tuple(str(entry.requirement) for entry in entries if not entry.is_constraint),
        constraints=tuple(str(entry.requirement) for entry in entries if entry.is_constraint),
    )


def _installs_of(editor: Editor, target: Target) -> list[Install]:
    installs = [_install(editor, wanted, target) for wanted in editor.installs()]
    if len(installs) == 1:
        return installs
    return [replace(each, label=f"install {number} of {each.label}") for number, each in enumerate(installs, start=1)]


def _install(editor: Editor, wanted: Wanted, target: Target) -> Install:
    if wanted.indexes == Indexes():
        wanted = replace(wanted, indexes=indexes_named_in(wanted.files, target))
    return Install(os.path.relpath(editor.path), wanted, Path.cwd())


def indexes_named_in(files: Sequence[str], target: Target) -> Indexes:
    """Return what the index lines of these files say together."""
    named = []
    for file in files:
        if os.path.isfile(file) and not file.endswith((".toml", ".py", ".cfg")):
            with suppress(BisectError):  # uv is the judge of a line that we cannot read
                named.append(indexes_of(open_document(file), target))
    return together(named)
