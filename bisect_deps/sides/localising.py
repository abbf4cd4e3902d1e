"""Makes a snapshot from another machine installable on this one."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from bisect_deps.index.uv import Uv
from bisect_deps.installs.base_env import BaseEnv
from bisect_deps.model.errors import input_error
from bisect_deps.model.events import Listener
from bisect_deps.model.packages import Indexes, Package
from bisect_deps.model.snapshots import Snapshot
from bisect_deps.snapshots.projects import is_project, project_name
from bisect_deps.snapshots.sources import index_named


def with_project(snapshot: Snapshot, asked: str | None, base: BaseEnv, listener: Listener) -> Snapshot:
    """Put the project, as it stands in the tree, in place of whatever the side recorded for it.

    `asked` is the folder that --project names. That project is added even if the side does not have it.
    """
    project = _project_in(Path(asked or ".").resolve())
    if asked and not project:
        raise input_error(asked, None, "--project needs a folder with a pyproject.toml or setup.py")
    packages = {package.name: package for package in snapshot.packages}
    for package in snapshot.packages:
        if base.match(package):
            continue
        is_tree = package.url and not package.path.name.endswith((".whl", ".tar.gz"))
        if project and package.name == project.name and is_tree:
            packages[project.name] = replace(project, extras=package.extras)
        elif package.is_local and not is_project(package.path):
            listener.note(
                f"{package.name} is left out of the trials: {package.url} is no project on this machine; "
                "if the canary needs it, give its folder with --project"
            )
            del packages[package.name]
    if project and asked:
        packages[project.name] = project
    return replace(snapshot, packages=tuple(packages.values()))


def _project_in(folder: Path) -> Package | None:
    if not is_project(folder):
        return None
    return Package(project_name(folder), url=folder.as_uri(), editable=True)


def with_mirror(snapshot: Snapshot, uv: Uv) -> Snapshot:
    """Let --index-url stand in for the default index, also where a lock spells that one out."""
    if not uv.access.asked.index_url or not any(package.indexes.exclusive for package in snapshot.packages):
        return snapshot
    default = index_named(uv.default_index)
    packages = []
    for package in snapshot.packages:
        if package.indexes == default:
            packages.append(replace(package, indexes=Indexes()))
        else:
            packages.append(package)
    return replace(snapshot, packages=tuple(packages))
