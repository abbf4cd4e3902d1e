"""Notices a canary that calls a tool from a group or extra which a resolved side was not asked to install."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence

from bisect_deps.model.packages import normalise
from bisect_deps.model.snapshots import Snapshot
from bisect_deps.sides.finding.parts import Part, groups_and_extras
from bisect_deps.snapshots.layout import Layout

_WORD_BREAK = re.compile(r"[\s;&|()'\"]+")


def tool_left_out(canary: str, side: Snapshot, projects: Sequence[Layout]) -> str | None:
    """Say which option brings in a package that the canary names and the side lacks. Return None if there is none."""
    installed = {package.name for package in side.packages}
    lacking = [word for word in _WORD_BREAK.split(canary) if normalise(word) not in installed]
    for word in lacking:
        for project in projects:
            options = [_option_for(part) for part in groups_and_extras(project) if part.has(normalise(word))]
            if options:
                return (
                    f"The canary names {word}, which the trials lack: of the groups and extras in "
                    f"{os.path.relpath(project.file)}, only those that you name are installed. "
                    f"Add {' or '.join(options)}."
                )
    return None


def _option_for(part: Part) -> str:
    return f"`--{part.kind.name.lower()} {part.name}`"
