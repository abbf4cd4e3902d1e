"""Notices a canary that calls a tool from a group or extra which a resolved side was not asked to install."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Sequence

from bisect_deps.model.packages import normalise
from bisect_deps.model.snapshots import Snapshot
from bisect_deps.snapshots.layout import Layout, listed
from bisect_deps.snapshots.requirement_lines import NAME

_WORD_BREAK = re.compile(r"[\s;&|()'\"]+")


def tool_left_out(canary: str, side: Snapshot, projects: Sequence[Layout]) -> str | None:
    """Say which option brings in a package that the canary names and the side lacks. Return None if there is none."""
    installed = {package.name for package in side.packages}
    lacking = [word for word in _WORD_BREAK.split(canary) if normalise(word) not in installed]
    for word in lacking:
        for project in projects:
            options = [option for option, lines in _parts(project) if normalise(word) in _names(lines)]
            if options:
                return (
                    f"The canary names {word}, which the trials lack: of the groups and extras in "
                    f"{os.path.relpath(project.file)}, only those that you name are installed. "
                    f"Add {' or '.join(options)}."
                )
    return None


def _parts(project: Layout) -> Iterator[tuple[str, list[str]]]:
    """Yield the option that chooses each group and extra, with its requirements."""
    for group in project.groups:
        lines = [*listed(group, project.document.get("dependency-groups", {})), *project.group_lines([group], None)]
        if group == "dev":
            lines += project.settings("uv").get("dev-dependencies", [])
        yield f"`--group {group}`", lines
    for extra in project.extras:
        yield f"`--extra {extra}`", project.extra_lines(extra, None)


def _names(lines: Iterable[str]) -> set[str]:
    return {normalise(name[0]) for line in lines if (name := re.match(NAME, line))}
