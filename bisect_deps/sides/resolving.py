"""Resolves the sides that are an instant or a release."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from bisect_deps.index.interpreter import Interpreter
from bisect_deps.index.releases import Releases
from bisect_deps.index.resolving import Unresolvable, Wanted, compile_lock
from bisect_deps.index.uv import Uv, timestamp
from bisect_deps.model.errors import BisectError
from bisect_deps.model.events import Listener
from bisect_deps.model.options import Options
from bisect_deps.model.packages import Indexes, Package, Snapshot
from bisect_deps.sides.loading import needs_resolving
from bisect_deps.snapshots.instants import parse_instant, parse_release
from bisect_deps.snapshots.opening import open_document
from bisect_deps.snapshots.requirements import indexes_of
from bisect_deps.snapshots.resolution import ResolvedPackage, read_resolution
from bisect_deps.snapshots.sides import read_side
from bisect_deps.snapshots.target import Target

# A release's lockstep companions may follow it by a little.
AFTER_UPLOAD = (timedelta(seconds=1), timedelta(hours=1), timedelta(days=1), timedelta(days=7))
PROJECT_FILE_SUFFIXES = (".toml", ".py", ".cfg")


@dataclass(frozen=True)
class Resolver:
    options: Options
    target: Target
    uv: Uv
    python: Interpreter
    releases: Releases
    now: Callable[[], datetime]
    listener: Listener

    def side(self, side: str) -> Snapshot:
        """Return what a side of any kind has installed."""
        if not needs_resolving(side):
            return read_side(side, self.target)
        self.listener.working(f"resolving {side}")
        if release := parse_release(side):
            snapshot = self.with_release(release)
        elif self._requirement_files():
            snapshot = self.as_of(self.instant(side))
        else:
            raise BisectError(f"{side} is an instant, so say what to resolve as of then: -r requirements.txt")
        if self.uv.undated:
            names = ", ".join(sorted(self.uv.undated))
            self.listener.note(f"held at their newest release, since their index gives no upload times: {names}")
        return replace(snapshot, source=side)

    def instant(self, text: str) -> datetime:
        return parse_instant(text, self.now())

    def as_of(self, instant: datetime | None) -> Snapshot:
        """Resolve the project's requirements as of an instant."""
        return self.resolve(self.wanting(self._requirement_files()), instant)

    def with_release(self, release: Package) -> Snapshot:
        """Resolve the project's requirements with this release, as of its upload unless --as-of says otherwise."""
        extras = f"[{','.join(sorted(release.extras))}]" if release.extras else ""
        wanted = self.wanting(self._requirement_files(), [f"{release.name}{extras}=={release.version}"])
        if self.options.as_of:
            return self.resolve(wanted, self.instant(self.options.as_of))
        file = self.releases.preferred_file(self.releases.files_of(replace(release, indexes=wanted.indexes)))
        if not file or not file.uploaded:
            return self.resolve(wanted, None)
        for delay in AFTER_UPLOAD[:-1]:
            with suppress(Unresolvable):
                return self.resolve(wanted, file.uploaded + delay)
        return self.resolve(wanted, file.uploaded + AFTER_UPLOAD[-1])

    def wanting(self, files: Iterable[str], lines: Iterable[str] = ()) -> Wanted:
        """Describe a resolution of these files and lines. The first file that names indexes supplies them."""
        documents = [open_document(file) for file in files]
        plain_files = [document for document in documents if not document.name.endswith(PROJECT_FILE_SUFFIXES)]
        named = [indexes_of(document, self.target) for document in plain_files]
        return Wanted(
            files=tuple(document.name for document in documents),
            lines=tuple(lines),
            extras=self.target.extras,
            groups=self.target.groups,
            indexes=next((indexes for indexes in named if indexes != Indexes()), Indexes()),
        )

    def resolve(self, wanted: Wanted, instant: datetime | None) -> Snapshot:
        lock = compile_lock(self.uv, self.python, wanted, instant)
        resolution = read_resolution(lock, replace(self.target, extras=(), groups=()))
        packages = tuple(self._as_installed(resolved, wanted.indexes, instant) for resolved in resolution)
        if not instant:
            return Snapshot("now", packages)
        return Snapshot(timestamp(instant), packages, instant=instant)

    def _requirement_files(self) -> tuple[str, ...]:
        if self.options.requirements or not self.options.project:
            return self.options.requirements
        pyproject = os.path.join(self.options.project, "pyproject.toml")
        if os.path.isfile(pyproject):
            return (pyproject,)
        return ()

    def _as_installed(self, resolved: ResolvedPackage, indexes: Indexes, instant: datetime | None) -> Package:
        """Return the package, tied to the file that an installer would have taken at that instant."""
        if not resolved.file_names:  # a folder, a repository or an archive
            return resolved.package
        package = Package(resolved.package.name, resolved.package.version, indexes=indexes)
        if not instant:
            return package
        file = self._preferred(resolved.file_names)
        if package.name in self.uv.undated:
            return replace(package, file=file)
        return replace(package, file=file, as_of=instant)

    def _preferred(self, file_names: Sequence[str]) -> str:
        """Return the file that an installer would take, or the first if it would take none."""
        priorities = {}
        for name in file_names:
            if priority := self.python.file_priority(name):
                priorities[name] = priority
        return max(priorities, key=lambda name: priorities[name], default=file_names[0])
