"""Has the project's own tools take an edit, and collects the locks that they write."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from packaging.version import Version

from bisect_deps.index.resolving import Unresolvable
from bisect_deps.model.packages import Package, parse_version
from bisect_deps.pins.checking.runs import Contents, Runs
from bisect_deps.pins.checking.tools.interface import Locker, Relocked
from bisect_deps.pins.edited_file import EditedFile
from bisect_deps.snapshots.opening import document_on_disk
from bisect_deps.snapshots.recognition import format_of
from bisect_deps.snapshots.target import Target
from bisect_deps.textfile import decode, read_text


@dataclass
class Relocking:
    runs: Runs
    watch: Collection[str]
    upgrade: Collection[str]
    tested: Collection[Package]

    tool: str = "uv"
    locks: dict[Path, bytes] = field(default_factory=dict)
    releases: set[Package] = field(default_factory=set)  # that a lock has, or would have after an upgrade
    notes: list[str] = field(default_factory=list)

    def relock(self, locker: Locker, contents: Contents) -> Relocked | None:
        """Relock, or raise Unresolvable. Return None if the tool cannot be used, with or without the edit."""
        if locker.obstacle:
            self._give_up(locker, locker.obstacle)
            return None
        try:
            relocked = self.runs.relock(contents, locker, self.upgrade)
        except Unresolvable as refusal:
            if self._locks_without_the_edit(locker):
                raise
            self._give_up(locker, f"locking fails without the edit too ({refusal})")
            return None

        if locker.name != "uv":
            self.tool = locker.name
        self.releases |= locker.releases(relocked.text)
        if locker.lock.is_file():
            relocked = self._with_tested_releases(locker, relocked, contents)
            self._keep(locker, relocked)
            self._look_past_the_lock(locker, relocked, contents)
        return relocked

    def installed(self, lock: Path, versions: Mapping[str, str], target: Target) -> dict[str, Package]:
        """Return what a regenerated lock installs, if the user's lock had these versions. Otherwise return nothing."""
        if lock not in self.locks:
            return {}
        before = _installed_by(lock, read_text(lock), target)
        shared = [package for package in before.values() if package.name in versions and not package.url]
        if not shared or any(each.parsed_version != parse_version(versions[each.name]) for each in shared):
            return {}
        return _installed_by(lock, decode(self.locks[lock]), target)

    def _give_up(self, locker: Locker, reason: str) -> None:
        if locker.lock.is_file():
            lock = os.path.relpath(locker.lock)
            self.notes.append(f"uv checked the edit without regenerating {lock}, since {reason}")
        elif locker.name != "uv":
            self.notes.append(f"uv checked the edit in place of {locker.name}, since {reason}")

    def _locks_without_the_edit(self, locker: Locker) -> bool:
        try:
            self.runs.relock({}, locker, ())
        except Unresolvable:
            return False
        return True

    def _with_tested_releases(self, locker: Locker, plain: Relocked, contents: Contents) -> Relocked:
        """Have the tool choose afresh each package that fell back, if that brings a release that was tested.

        A universal lock may hold an old release for an old Python. Once the edit rules out the newer one, the tool
        gives every Python the old one, since it prefers whatever is locked.
        """
        before, after = locker.releases(read_text(locker.lock)), locker.releases(plain.text)
        missed = [package for package in self.tested if _fell_back(package, before, after)]
        if not missed:
            return plain
        try:
            afresh = self.runs.relock(contents, locker, {*self.upgrade, *(package.name for package in missed)})
        except Unresolvable:
            return plain
        releases = locker.releases(afresh.text)
        if not any(package.parsed_version in _versions_of(package.name, releases) for package in missed):
            return plain
        self.releases |= releases
        names = ", ".join(sorted({package.name for package in missed}))
        self.notes.append(
            f"{os.path.relpath(locker.lock)} also holds {names} for other Pythons or platforms, and a plain relock "
            f"would give that release to all. The lock that --relock writes does not. "
            f"If you lock by hand, have {locker.name} upgrade {names}"
        )
        return afresh

    def _keep(self, locker: Locker, relocked: Relocked) -> None:
        """Keep a new lock, with the encoding and the line endings of the old one."""
        if relocked.note:
            self.notes.append(relocked.note)
        if relocked.unfit:
            self.notes.append(f"{os.path.relpath(locker.lock)} is not regenerated, since {relocked.unfit}")
            return
        file = EditedFile(locker.lock)
        file.text = self.runs.scratch.as_the_users(relocked.text).replace("\n", file.newline)
        self.locks[locker.lock] = file.content

    def _look_past_the_lock(self, locker: Locker, relocked: Relocked, contents: Contents) -> None:
        """Upgrade the watched packages that stayed where they were, to see what the next upgrade brings."""
        kept = locker.releases(read_text(locker.lock)) & locker.releases(relocked.text)
        held = {package.name for package in kept if package.name in self.watch and package.name not in self.upgrade}
        if not held:
            return
        try:
            self.releases |= locker.releases(self.runs.relock(contents, locker, {*self.upgrade, *held}).text)
        except Unresolvable as refusal:  # such as a newer release that does not build, which is not the edit's fault
            self.notes.append(f"what an upgrade of {os.path.relpath(locker.lock)} would bring is unknown: {refusal}")


def _fell_back(tested: Package, before: Collection[Package], after: Collection[Package]) -> bool:
    """Whether a relock left only some of the package's locked releases, and the tested one is not among them."""
    old, new = _versions_of(tested.name, before), _versions_of(tested.name, after)
    return bool(new) and new < old and tested.parsed_version not in new


def _versions_of(name: str, releases: Collection[Package]) -> set[Version | None]:
    return {package.parsed_version for package in releases if package.name == name}


def _installed_by(lock: Path, text: str, target: Target) -> dict[str, Package]:
    """Return what the trials' Python would get if the user's lock had this text."""
    document = document_on_disk(str(lock), text.encode())
    return {package.name: package for package in format_of(document).read(document, target).packages}
