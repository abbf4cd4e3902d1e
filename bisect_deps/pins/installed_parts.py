"""Which of a project's extras and groups BAD was installed with, where BAD is a plain list that does not say."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from bisect_deps.index.resolving import Unresolvable
from bisect_deps.model.packages import Mix
from bisect_deps.pins.checking.checker import Checker, Request
from bisect_deps.pins.checking.project import Project
from bisect_deps.pins.edits import Edits
from bisect_deps.snapshots.projects import PROJECT_FILES


@dataclass(frozen=True)
class Parts:
    extras: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()


def installed_parts(checker: Checker, roots: Sequence[Path], bad: Mix, needed: Collection[str]) -> Parts:
    """Return the extras and groups that BAD holds whole, and that supply a needed package which nothing else does."""
    edits = Edits()
    extras: list[str] = []
    groups: list[str] = []
    for root in roots:
        if root.name not in PROJECT_FILES:
            continue
        members = defaultdict(set)
        for entry in edits.open(root).entries():
            if entry.group and checker.target.applies(str(entry.requirement.marker or "")):
                members[entry.group].add(entry.name)
        whole = {part: names for part, names in members.items() if all(bad.named(name) for name in names)}
        missing = {name for names in whole.values() for name in names if name in needed}
        if missing:
            with suppress(Unresolvable):
                missing -= checker.resolve(Request(edits, [root], bad)).packages.keys()
        own_extras = Project(root.absolute(), edits).extras
        for part in sorted(whole, key=lambda part: -len(whole[part] & missing)):
            if not whole[part] & missing:
                continue
            missing -= whole[part]
            if part in own_extras:
                extras.append(part)
            else:
                groups.append(part)
    return Parts(tuple(extras), tuple(groups))
