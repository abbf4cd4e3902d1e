"""Reads the locks of an upgrade, old or new, as one side."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace

from bisect_deps.commands.parts.installable import installable, learn_logins
from bisect_deps.commands.parts.invocation import Invocation
from bisect_deps.commands.parts.trials import Groundwork
from bisect_deps.model.errors import BisectError
from bisect_deps.model.packages import Package
from bisect_deps.model.snapshots import Snapshot
from bisect_deps.pins.edited_file import EditedFile
from bisect_deps.snapshots.opening import document_on_disk
from bisect_deps.snapshots.recognition import format_of


def side_of(invocation: Invocation, groundwork: Groundwork, locks: Sequence[EditedFile]) -> Snapshot:
    """Return what the trials' Python gets from these locks together."""
    documents = [document_on_disk(os.path.relpath(lock.path), lock.content) for lock in locks]
    snapshots = [format_of(document).read(document, groundwork.resolver.target) for document in documents]
    learn_logins(invocation, snapshots)
    return installable(invocation, groundwork, _joined(snapshots))


def _joined(snapshots: Sequence[Snapshot]) -> Snapshot:
    packages: dict[str, Package] = {}
    sources: dict[str, str] = {}
    for snapshot in snapshots:
        for package in snapshot.packages:
            first = packages.setdefault(package.name, package)
            source = sources.setdefault(package.name, snapshot.source)
            if first.label != package.label:
                raise BisectError(
                    f"{source} has {first.requirement} and {snapshot.source} has {package.requirement}, so they are "
                    "not one environment; name the lock to upgrade with -r"
                )
    return replace(snapshots[0], packages=tuple(packages.values()))
