"""What an upgrade that passed has changed, and how much of that the canary used."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from bisect_deps.commands.upgrading.rounds import Ended
from bisect_deps.evidence.programs import modules_started_by, programs_of, programs_started_by
from bisect_deps.installs.contents import Contents
from bisect_deps.model.diffs import ListedChange
from bisect_deps.model.errors import BisectError
from bisect_deps.model.packages import Change, Mix
from bisect_deps.model.results import Upgrade
from bisect_deps.model.runs import Run
from bisect_deps.pins.checking.upgrading import Upgrader
from bisect_deps.pins.edits import Edits
from bisect_deps.trials.jobs import Check
from bisect_deps.trials.runners.sources import source_of


def describe_upgrade(upgrader: Upgrader, ended: Ended, old: Mix, used: Collection[str] | None) -> Upgrade:
    """Views cut a long list short, so each list leads with the direct dependencies, and then with major steps."""
    draft, new = ended.draft, ended.passing
    assert new
    direct = _asked_for_in(upgrader.sources)
    changes = [change for change in old.changes_to(new) if not change.key.builds]
    changes.sort(key=lambda change: (change.key.name not in direct, not _is_major(change)))
    moved = {package.name for package in draft.upgraded.releases - upgrader.releases}
    elsewhere = [name for name in moved if not new.named(name)]
    unused = None
    if used is not None:
        upgraded = [change.key.name for change in changes if change.bad and not change.bad.is_local]
        unused = [name for name in upgraded if name not in used]
    return Upgrade(
        tool=upgrader.tool,
        locks=[os.path.relpath(lock.path) for lock in draft.upgraded.locks if lock.is_changed],
        taken=[ListedChange.of(change) for change in changes],
        held_back=list(dict.fromkeys(choice.limits[0].pin.name for choice in draft.choices)),
        untested=sorted(elsewhere, key=lambda name: (name not in direct, name)),
        unused=unused,
    )


def packages_used(runs: Sequence[Run], check: Check, packages: Mapping[str, Contents]) -> set[str] | None:
    """Return the packages that these runs imported, read or started. Return None if no run listed its imports."""
    traced = [run.observation for run in runs if run.observation.loaded is not None]
    if not traced:
        return None
    used = {name for seen in traced for name in seen.loaded or ()}
    opened = {path for seen in traced for path in seen.opened}
    # A compiled program leaves no trace, and nor does a module that hands its process over to one.
    source = source_of(check)
    programs, modules = programs_started_by(source), modules_started_by(source)
    for name, contents in packages.items():
        if programs & programs_of(contents).keys() or modules & contents.modules.keys():
            used.add(name)
        if opened & contents.files.keys():
            used.add(name)
    return used


def _asked_for_in(sources: Sequence[Path]) -> set[str]:
    names: set[str] = set()
    for source in sources:
        with suppress(BisectError):  # the lock's tool may read what we cannot, and only an order depends on this
            for editor in Edits().with_includes([source]):
                names.update(entry.name for entry in editor.entries() if not entry.is_constraint)
    return names


def _is_major(change: Change) -> bool:
    if not change.good or not change.bad:
        return False
    old, new = change.good.parsed_version, change.bad.parsed_version
    return bool(old and new and old.major != new.major)
