"""Finds the locks that are generated from a file, each with its tool."""

from __future__ import annotations

from bisect_deps.pins.checking.project import Project
from bisect_deps.pins.checking.tools.interface import Locker, Workshop
from bisect_deps.pins.checking.tools.uv_lock import UvLock


def project_locker(project: Project, workshop: Workshop) -> Locker | None:
    """Return the tool that manages a project, whether or not it has written a lock yet."""
    root = project.workspace
    if project.tool == "uv" and (root.metadata or root.members):
        return UvLock(workshop, root.folder / "uv.lock", root)
    return None
