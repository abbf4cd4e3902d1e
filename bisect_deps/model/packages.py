"""Packages, the mixes made of them, and the changes between two of those."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from enum import Enum
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from bisect_deps.model.binaries import Binaries
from bisect_deps.model.explanations import short


def normalise(name: str) -> str:
    """Return the PEP 503 form of a name."""
    return canonicalize_name(name)


def path_of(url: str) -> Path:
    """Return the path part of a URL, unquoted."""
    return Path(unquote(urlsplit(url).path))


@cache
def parse_version(text: str | None) -> Version | None:
    try:
        return Version(text or "")
    except InvalidVersion:
        return None


class TextEnum(str, Enum):
    def __str__(self) -> str:
        return str(self.value)


@dataclass(frozen=True)
class Indexes:
    """Where releases come from. Whatever is left empty falls back to the user's own configuration."""

    index_url: str | None = None
    extra_index_urls: tuple[str, ...] = ()
    find_links: tuple[str, ...] = ()
    no_index: bool = False
    exclusive: bool = False  # a lock named this very index, so no other may stand in
    binaries: Binaries = field(default_factory=Binaries)
    # These two follow from where the others were read, and tell no package from another.
    merged: bool = field(default=False, compare=False)  # as in pip: every index's releases count, not only the first's
    last_resorts: tuple[str, ...] = field(default=(), compare=False)  # asked after the default index


class Key(NamedTuple):
    """A package's place in a mix. A build tool has one for each build that it serves, and may be installed as well."""

    name: str
    builds: str = ""


@dataclass(frozen=True)
class Package:
    """One installable thing."""

    name: str
    version: str = ""  # empty when only a URL is known
    url: str | None = None
    editable: bool = False
    indexes: Indexes = Indexes()
    hashes: frozenset[str] = frozenset()
    file: str | None = None  # which of the release's files, when that matters
    builds: str | None = None  # set on a build tool: the package whose build it serves
    commit: str | None = None  # what we built `url` from. It names the package, since the file's place will not last
    as_of: datetime | None = field(default=None, compare=False)  # the instant at which `file` is uv's choice
    extras: frozenset[str] = field(default=frozenset(), compare=False)

    def __hash__(self) -> int:
        return hash((self.name, self.version))

    @cached_property
    def key(self) -> Key:
        return Key(self.name, self.builds or "")

    @property
    def parsed_version(self) -> Version | None:
        return parse_version(self.version)

    @property
    def label(self) -> str:
        if self.commit:
            return f"commit {short(self.commit)}"
        return self.version or self.url or ""

    @property
    def is_local(self) -> bool:
        """A folder on this machine, installed as it stands."""
        url = (self.url or "").partition("#")[0]  # pip freeze adds `#sha256=...` to an archive
        return url.startswith("file:") and not url.endswith((".whl", ".zip", ".tar.gz"))

    @property
    def path(self) -> Path:
        """The file or folder that a `file:` URL stands for."""
        return path_of(self.url or "")

    @property
    def is_built(self) -> bool:
        return self.file is not None and not self.file.endswith(".whl")

    @property
    def must_be_built(self) -> bool:
        """Whether its side says `--no-binary` of it."""
        return self.indexes.binaries.refuses_wheels_of(self.name)

    @property
    def requirement(self) -> str:
        if self.url:
            return f"{self.name} @ {self.url}"
        return f"{self.name}=={self.version}"

    def at(self, version: str) -> Package:
        """Another release from the same source."""
        return Package(self.name, version, indexes=self.indexes, builds=self.builds, extras=self.extras)

    def same_release(self, other: Package) -> bool:
        """Whether the two agree in all that is known of both."""
        if self.url != other.url:
            return False
        mine = self.parsed_version or self.version
        theirs = other.parsed_version or other.version
        if mine and theirs and mine != theirs and not self.is_local:
            return False
        if self.must_be_built != other.must_be_built:
            return False
        if self.file and other.file:
            return self.file == other.file
        if self.hashes and other.hashes:
            return not self.hashes.isdisjoint(other.hashes)
        if self.indexes.exclusive and other.indexes.exclusive:
            return self.indexes.index_url == other.indexes.index_url
        return True


@dataclass(frozen=True)
class Need:
    """A requirement that applies on this interpreter."""

    name: str
    specifier: str = ""

    @cached_property
    def key(self) -> Key:
        return Key(self.name)

    def is_met_by(self, package: Package | None) -> bool:
        if package is None:
            return False
        if not self.specifier or not package.version:
            return True
        return _allows(self.specifier, package.version)


@cache
def _allows(specifier: str, version: str) -> bool:
    return SpecifierSet(specifier).contains(version, prereleases=True)


@dataclass(frozen=True)
class Release:
    package: Package
    published: datetime | None = None
    yanked: bool = False
    url: str | None = None  # of the file that this interpreter would install


@dataclass(frozen=True)
class Mix:
    """A complete install plan. Equal mixes mean equal files."""

    packages: frozenset[Package]
    winners: frozenset[tuple[str, str]] = frozenset()  # a clashing path, and the package whose copy stays
    wheel_libs: bool = True

    @cached_property
    def by_key(self) -> Mapping[Key, Package]:
        return {package.key: package for package in sorted(self.packages, key=lambda package: package.key)}

    @property
    def installed(self) -> list[Package]:
        """The packages other than build tools."""
        return [package for package in self.by_key.values() if not package.builds]

    def get(self, key: Key) -> Package | None:
        return self.by_key.get(key)

    def named(self, name: str) -> Package | None:
        """Return the installed package of this name."""
        return self.by_key.get(Key(name))

    def tools_for(self, name: str) -> frozenset[Package]:
        """Return the tools with which this package is built."""
        return frozenset(package for package in self.packages if package.builds == name)

    def swap(self, wishes: Mapping[Key, Package | None]) -> Mix:
        """Return this mix with the given packages replaced. None takes one out."""
        gone = {self.by_key[key] for key in wishes if key in self.by_key}
        added = {package for package in wishes.values() if package}
        return replace(self, packages=(self.packages - gone) | added)

    def having(self, packages: Iterable[Package]) -> Mix:
        """Return this mix with the given packages, each in place of its namesake."""
        return self.swap({package.key: package for package in packages})

    def applying(self, changes: Iterable[Change]) -> Mix:
        return self.swap({change.key: change.bad for change in changes})

    def reverting(self, changes: Iterable[Change]) -> Mix:
        return self.swap({change.key: change.good for change in changes})

    def changes_to(self, other: Mix) -> list[Change]:
        keys = sorted({package.key for package in self.packages ^ other.packages})
        return [Change(self.get(key), other.get(key)) for key in keys]


class ChangeKind(TextEnum):
    UPGRADED = "upgraded"
    DOWNGRADED = "downgraded"
    ADDED = "added"
    REMOVED = "removed"
    REBUILT = "rebuilt"
    BUILD_DEPENDENCY = "build-dependency"
    CLASH = "clash"


@dataclass(frozen=True)
class Change:
    """One package's difference between two sides. None means absent."""

    good: Package | None
    bad: Package | None

    @property
    def either(self) -> Package:
        package = self.bad or self.good
        assert package
        return package

    @property
    def key(self) -> Key:
        return self.either.key

    @property
    def kind(self) -> ChangeKind:
        if self.either.builds:
            return ChangeKind.BUILD_DEPENDENCY
        if not self.good:
            return ChangeKind.ADDED
        if not self.bad:
            return ChangeKind.REMOVED
        old, new = self.good.parsed_version, self.bad.parsed_version
        if old is None or new is None or old == new:
            return ChangeKind.REBUILT
        if old < new:
            return ChangeKind.UPGRADED
        return ChangeKind.DOWNGRADED


def align(mix: Mix, known: Iterable[Mix]) -> Mix:
    """Spell each release as the known mixes do, so that only real differences are left between them."""
    wishes: dict[Key, Package | None] = {}
    for other in known:
        for package in mix.packages - other.packages:
            twin = other.get(package.key)
            if twin and twin.same_release(package):
                wishes.setdefault(package.key, twin)
    return mix.swap(wishes)
