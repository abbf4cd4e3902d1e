"""What the project's own files add to a side that is resolved: its dependencies, and the chosen extras and groups."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from bisect_deps.index.resolving import Wanted
from bisect_deps.model.errors import BisectError
from bisect_deps.snapshots.collector import no_such
from bisect_deps.snapshots.layout import Layout
from bisect_deps.snapshots.projects import PROJECT_FILES
from bisect_deps.snapshots.target import Target


def is_project_file(file: str) -> bool:
    return os.path.basename(file) in PROJECT_FILES


def project_in(folder: Path) -> Layout | None:
    """Return the project in a folder, by the file that declares its dependencies."""
    layouts = [Layout(folder / name) for name in PROJECT_FILES if (folder / name).is_file()]
    if not layouts:
        return None
    if len(layouts) > 1 and not layouts[0].metadata and not layouts[0].settings("poetry"):
        return next(layout for layout in layouts if layout.file != layout.pyproject)
    return layouts[0]


def chosen_projects(files: Iterable[str], project_folder: str | None, target: Target) -> list[Layout]:
    """Return the projects that these files and --project stand for. In a workspace, those are the chosen members."""
    named = [Layout(Path(os.path.abspath(file))) for file in files if is_project_file(file)]
    own = project_in(Path(os.path.abspath(project_folder))) if project_folder else None
    if own and not named:
        named = [own]
    projects = [member for project in named for member in project.chosen_members(target)]
    if own and not own.is_bare:
        projects.append(own)
    by_folder: dict[Path, Layout] = {}
    for project in [*projects, *(each for each in named if each.is_bare)]:
        by_folder.setdefault(project.folder, project)
    return list(by_folder.values())


def with_projects(wanted: Wanted, projects: Sequence[Layout], target: Target) -> Wanted:
    """Add what the projects ask for. Raise if none of them has an extra or a group that was chosen."""
    if not projects:
        return wanted
    known_groups = [group for each in projects for group in (*each.groups, *each.inherited_groups(target))]
    refuse_unknown("group", target.groups, known_groups, projects)
    if all(project.lists_its_extras for project in projects):
        refuse_unknown("extra", target.extras, [extra for each in projects for extra in each.extras], projects)

    files, lines, groups = list(wanted.files), list(wanted.lines), list(wanted.groups)
    read_by_uv = []
    for project in projects:
        chosen = target.groups_among(project.groups)
        groups += [f"{project.pyproject}:{group}" for group in chosen if group in project.standard_groups]
        for group in target.groups_among(project.inherited_groups(target)):
            groups.append(f"{project.workspace.pyproject}:{group}")
        lines += project.group_lines(chosen, None)
        if project.has_poetry_metadata:
            lines += project.poetry_lines(target.extras_among(project.extras), None)
        elif not project.is_bare:
            read_by_uv.append(project)
            files.append(os.path.relpath(project.file))
        if target.chooses_members and project.package:
            lines.append(f"-e {project.package.url}")
    return replace(
        wanted,
        files=tuple(files),
        lines=tuple(lines),
        groups=tuple(dict.fromkeys(groups)),
        extras=tuple(extra for extra in target.extras if any(_may_have(each, extra) for each in read_by_uv)),
        all_extras=target.all_extras and bool(read_by_uv),
    )


def refuse_unknown(kind: str, asked: Iterable[str], known: Collection[str], projects: Sequence[Layout]) -> None:
    for name in asked:
        if name not in known:
            owner = " or ".join(os.path.relpath(project.file) for project in projects)
            raise BisectError(no_such(owner, kind, name, known))


def _may_have(project: Layout, extra: str) -> bool:
    return extra in project.extras or not project.lists_its_extras
