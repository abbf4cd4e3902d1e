"""Gathers a side's packages, and refuses what cannot be one environment."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from bisect_deps.model.errors import BisectError
from bisect_deps.model.packages import Package, normalise, parse_version
from bisect_deps.model.snapshots import Snapshot
from bisect_deps.snapshots.document import Document
from bisect_deps.snapshots.locked_files import LockSnapshot
from bisect_deps.snapshots.requirement_lines import NAME

_NO_SUCH = re.compile(r" has no (?:extra|group) ('.*'); it has: ")


def no_such(owner: str, kind: str, name: str, known: Iterable[str]) -> str:
    """Say that a file lacks an extra, group or member that was asked for, and list those that it has."""
    choices = ", ".join(sorted(set(known))) or "none"
    return f"{owner} has no {kind} {name!r}; it has: {choices}"


def lacking_in(snapshot: Snapshot) -> dict[str, str]:
    """Return the notes about extras and groups that a side lacks, by the name that was asked for."""
    return {found[1]: note for note in snapshot.notes if (found := _NO_SUCH.search(note))}


@dataclass(frozen=True)
class Place:
    """A line of a document, for errors to point at."""

    document: Document
    line: int

    def error(self, cause: str) -> BisectError:
        return self.document.error(cause, self.line)


@dataclass(eq=False, repr=False)
class Collector:
    document: Document
    packages: dict[str, Package] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    facts: dict[str, str] = field(default_factory=dict)
    file_urls: dict[str, tuple[str, ...]] = field(default_factory=dict)

    def add(self, package: Package, place: Place | None = None) -> None:
        """Add a package under its normal name and version. A second mention adds its extras and hashes."""
        if not re.fullmatch(NAME, package.name):
            raise self._error(f"{package.name!r} is not a package name", package, place)
        version = parse_version(package.version)
        if not version and not package.url:
            raise self._error(f"{package.name} has no valid version: {package.version!r}", package, place)
        normal = replace(package, name=normalise(package.name), version=str(version or ""))
        if earlier := self.packages.get(normal.name):
            # Two mentions may each list other files of one release, so hashes do not tell them apart.
            if not replace(earlier, hashes=frozenset()).same_release(normal):
                cause = (
                    f"{normal.name} is at two versions, {earlier.label} and {normal.label}; "
                    "keep the one that was installed"
                )
                raise self._error(cause, package, place)
            normal = replace(earlier, extras=earlier.extras | normal.extras, hashes=earlier.hashes | normal.hashes)
        self.packages[normal.name] = normal

    def add_locked(self, package: Package, file_urls: Iterable[str]) -> None:
        """Add a package whose files are known by their URLs or hashes, wherever they are listed."""
        self.add(package)
        name = normalise(package.name)
        self.file_urls[name] = (*self.file_urls.get(name, ()), *file_urls)

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def warn_of_unknown(self, kind: str, asked: Iterable[str], known: Iterable[str]) -> None:
        """Note each group or extra that was asked for and is not known. It may exist on the other side only."""
        known_names = {normalise(name) for name in known}
        for name in sorted(set(asked) - known_names):
            self.notes.append(no_such(self.document.name, kind, name, known_names))

    def snapshot(self) -> Snapshot:
        name, packages, notes = self.document.name, tuple(self.packages.values()), tuple(self.notes)
        if self.file_urls:
            return LockSnapshot(name, packages, notes, self.facts, file_urls=self.file_urls)
        return Snapshot(name, packages, notes, self.facts)

    def _error(self, cause: str, package: Package, place: Place | None) -> BisectError:
        if place:
            return place.error(cause)
        return self.document.error(cause, near=f'"{package.name}"')
