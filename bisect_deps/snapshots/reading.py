"""What every reader is given, and the checks that they share."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from bisect_deps.model.errors import BisectError, input_error
from bisect_deps.model.packages import Indexes, Package, Snapshot, normalise, parse_version

NAME = r"[A-Za-z0-9](?:[A-Za-z0-9._-]*[A-Za-z0-9])?"


@dataclass(frozen=True, eq=False, repr=False)
class Target:
    """The environment to which a universal lock is reduced."""

    markers: Callable[[], Mapping[str, str]]  # lazy, since most locks have no markers
    extras: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()

    def applies(self, marker: str | None, **sets: Iterable[str]) -> bool:
        """`extra == "x"` holds for every chosen extra at once, as locks mean it."""
        if not marker:
            return True
        from packaging.markers import Marker

        def as_membership(match: re.Match[str]) -> str:
            return f"{match[2]} {'in' if match[1] == '==' else 'not in'} extras"

        text = re.sub(r"""\bextra\s*([=!]=)\s*('[^']*'|"[^"]*")""", as_membership, marker)
        chosen = {"extras": frozenset(self.extras), **{name: frozenset(values) for name, values in sets.items()}}
        return Marker(text).evaluate({**self.markers(), **chosen}, context="lock_file")


@dataclass(frozen=True, eq=False, repr=False)
class Document:
    name: str  # as the user knows it
    text: str
    folder: Path  # against which its relative paths count
    sibling: Callable[[str], Document]  # opens a file next to this one, at the same git revision

    def error(self, cause: str, line: int | None = None, near: str | None = None) -> BisectError:
        if near and (position := self.text.find(near)) >= 0:
            line = self.text.count("\n", 0, position) + 1
        return input_error(self.name, line or 1, cause)

    def pyproject(self) -> dict[str, Any]:
        from bisect_deps.textfile import parse_toml

        try:
            beside = self.sibling("pyproject.toml")
        except BisectError:
            return {}
        return parse_toml(beside.text, beside.name)

    def local_url(self, path: str) -> str:
        """A path in a lock. A copy of an old lock kept elsewhere still means the project that we are run in."""
        choices = [Path(os.path.abspath(base / os.path.expanduser(path))) for base in (self.folder, Path.cwd())]
        real = (each for each in choices if each.is_file() or is_project(each))
        return next(real, choices[1]).as_uri()


def is_project(folder: Path) -> bool:
    return any((folder / name).is_file() for name in ("pyproject.toml", "setup.py", "setup.cfg"))


def index_named(url: str | None) -> Indexes:
    return Indexes(url.rstrip("/"), exclusive=True) if url else Indexes()


def git_url(repository: str, commit: str | None, subdirectory: str | None = None) -> str:
    url = repository if repository.startswith("git+") else f"git+{repository}"
    return url + (f"@{commit}" if commit else "") + (f"#subdirectory={subdirectory}" if subdirectory else "")


@dataclass(eq=False, repr=False)
class Collector:
    """Gathers a side's packages, and refuses what cannot be one environment."""

    document: Document
    packages: dict[str, Package] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    facts: dict[str, str] = field(default_factory=dict)

    def add(self, package: Package, line: int | None = None, document: Document | None = None) -> None:
        document, near = document or self.document, None if line else f'"{package.name}"'
        if not re.fullmatch(NAME, package.name):
            raise document.error(f"{package.name!r} is not a package name", line, near)
        if not package.url and not parse_version(package.version):
            raise document.error(f"{package.name} has no valid version: {package.version!r}", line, near)
        name, version = normalise(package.name), str(parse_version(package.version) or "")
        if (name, version) != (package.name, package.version):
            package = replace(package, name=name, version=version)
        if earlier := self.packages.get(package.name):
            if not replace(earlier, hashes=frozenset()).same_release(package):
                raise document.error(
                    f"{package.name} is at two versions, {earlier.label} and {package.label}", line, near
                )
            package = replace(earlier, extras=earlier.extras | package.extras, hashes=earlier.hashes | package.hashes)
        self.packages[package.name] = package

    def warn_of_unknown(self, kind: str, asked: Iterable[str], known: Iterable[str]) -> None:
        """A group may exist on one side only, so this is no error."""
        names = sorted(set(map(normalise, known)))
        for name in sorted(set(asked) - set(names)):
            self.notes.append(f"{self.document.name} has no {kind} {name!r}; it has: {', '.join(names) or 'none'}")

    def snapshot(self) -> Snapshot:
        return Snapshot(self.document.name, tuple(self.packages.values()), tuple(self.notes), self.facts)
