"""Takes in a side: its secrets are masked from here on, and its packages can be installed on this machine."""

from __future__ import annotations

from collections.abc import Iterable

from bisect_deps.commands.parts.invocation import Invocation
from bisect_deps.commands.parts.trials import Groundwork
from bisect_deps.index.logins import mask_stored_logins
from bisect_deps.index.releases import Releases
from bisect_deps.installs.base_env import BaseEnv
from bisect_deps.model.snapshots import Snapshot
from bisect_deps.sides.localising import with_mirror, with_project
from bisect_deps.sides.locating import with_files_located


def learn_logins(invocation: Invocation, snapshots: Iterable[Snapshot]) -> None:
    """Have the passwords in the sides' URLs masked wherever they turn up."""
    index_urls: list[str | None] = []
    for snapshot in snapshots:
        chosen = snapshot.failed_install.chosen if snapshot.failed_install else ()
        for package in snapshot.packages + chosen:
            indexes = package.indexes
            for url in package.url, indexes.index_url, *indexes.extra_index_urls, *indexes.find_links:
                invocation.redactor.learn(url or "")
            index_urls += [indexes.index_url, *indexes.extra_index_urls]
    mask_stored_logins(index_urls, invocation.uv, invocation.redactor)


def installable(invocation: Invocation, groundwork: Groundwork, snapshot: Snapshot) -> Snapshot:
    return fetchable(invocation, groundwork.store.base, groundwork.resolver.releases, snapshot)


def fetchable(invocation: Invocation, base: BaseEnv, releases: Releases, snapshot: Snapshot) -> Snapshot:
    invocation.redactor.exempt(word for package in snapshot.packages for word in (package.name, package.version))
    for note in snapshot.notes:
        invocation.announcer.note(note)
    snapshot = with_project(snapshot, invocation.options.project, base, invocation.announcer)
    snapshot = with_mirror(snapshot, invocation.uv)
    return with_files_located(snapshot, releases, invocation.announcer)
