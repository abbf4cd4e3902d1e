"""A package's files and releases, as far as one interpreter can install them. Each page is fetched once."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from itertools import chain

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import Version

from bisect_deps.index.interpreter import Interpreter
from bisect_deps.index.listings import File
from bisect_deps.index.logins import mask_stored_logins
from bisect_deps.index.once import Once
from bisect_deps.index.pages import LoginRefused, Pages
from bisect_deps.index.torch_backend import torch_indexes
from bisect_deps.index.uv import Uv
from bisect_deps.model.binaries import Binaries
from bisect_deps.model.packages import Change, Indexes, Package, Release, normalise, parse_version
from bisect_deps.redaction import Redactor

FilesByVersion = dict[Version, list[File]]


class Releases:
    """Looks packages up on their indexes. Several threads may use it at once."""

    def __init__(self, uv: Uv, interpreter: Interpreter, redactor: Redactor | None = None) -> None:
        """The redactor, if there is one, learns the stored logins of the user's indexes, and any found later."""
        self.uv = uv
        self.interpreter = interpreter
        if redactor:
            known = uv.access.indexes_for(Indexes())
            declared = [index.url for index in uv.access.declared]
            mask_stored_logins([known.index_url, *known.extra_index_urls, *declared], uv, redactor)
        self._pages = Pages(uv, redactor or Redactor({}))
        self._flat_files = Once(self._pages.flat_files)
        self._flat_listing = Once(self._make_flat_listing)
        self._listing = Once(self._fetch_listing)
        self._torch_indexes = Once(torch_indexes)

    def for_change(self, change: Change) -> list[Release]:
        """List the changed package's releases, oldest first. Where both sides' indexes have one, BAD's stands."""
        found: dict[Version, Release] = {}
        for side in (change.bad, change.good):
            if side and not side.url:
                for version, files in self._files_for_same_accelerator(side).items():
                    found.setdefault(version, self._release(side.at(str(version)), files))
        return [found[version] for version in sorted(found)]

    def preferred_file(self, files: Iterable[File], as_of: datetime | None = None) -> File | None:
        """Return the file that an installer would take, or would have taken at `as_of`."""
        priorities: dict[File, tuple[int, int]] = {}
        for file in files:
            if as_of and file.uploaded and file.uploaded >= as_of:
                continue
            if priority := self.interpreter.file_priority(file.name):
                priorities[file] = priority
        return max(priorities, key=lambda file: priorities[file], default=None)

    def file_of(self, package: Package) -> File | None:
        """Return the file that this package stands for."""
        files = self.files_of(package)
        if package.file is not None:
            files = [file for file in files if file.name == package.file]
        if package.hashes:
            files = [file for file in files if f"sha256:{file.sha256}" in package.hashes]
        return self.preferred_file(files)

    def files_of(self, package: Package) -> list[File]:
        """List the files of this one release."""
        version = parse_version(package.version)
        if not version or package.url:
            return []
        return self.files(package).get(version, [])

    def files(self, package: Package) -> FilesByVersion:
        """List the files of all the package's releases. An index outranks `--find-links`."""
        indexes = self.uv.access.indexes_for(package.indexes, package.name)
        found: FilesByVersion = {}
        for link in indexes.find_links:
            found.update(self._flat_listing(link, package.name))
        if not indexes.no_index:
            found.update(self._listing_of_indexes(package, indexes))
        return _allowed_by(self.uv.access.binaries_for(indexes), package.name, found)

    def torch_indexes(self, package: Package) -> tuple[str, ...]:
        """Return the indexes that `--torch-backend` puts in place of all others for this package, if it does."""
        backend = self.uv.access.torch_backend
        indexes = self.uv.access.indexes_for(package.indexes, package.name)
        if not backend or indexes.exclusive or indexes.no_index:
            return ()
        return self._torch_indexes(self.uv, backend, package.name)

    def with_file_as_of(self, package: Package, instant: datetime) -> Package:
        """Return the package with the file that it meant at that instant. A local project only gets the instant."""
        if package.is_local:
            return replace(package, as_of=instant)
        best = self.preferred_file(self.files_of(package), instant)
        if not best:
            return package
        if not best.uploaded:  # uv cannot cut off by time where the index gives none
            return replace(package, file=best.name, as_of=None)
        return replace(package, file=best.name, as_of=instant)

    def close(self) -> None:
        self._pages.close()

    def _files_for_same_accelerator(self, package: Package) -> FilesByVersion:
        """List the releases with this one's local version: beside `+cu128`, none with `+cpu`."""
        own_version = parse_version(package.version)
        local = own_version.local if own_version else None
        return {version: files for version, files in self.files(package).items() if version.local == local}

    def _release(self, package: Package, files: list[File]) -> Release:
        not_yanked = [file for file in files if not file.yanked]
        published = min((file.uploaded for file in files if file.uploaded), default=None)
        best = self.preferred_file(not_yanked or files)
        return Release(package, published, yanked=not not_yanked, url=best.url if best else None)

    def _listing_of_indexes(self, package: Package, indexes: Indexes) -> FilesByVersion:
        """Return the listing of the package's own index.

        Listings are merged only where the user's installer merges them. Otherwise a namesake on a public index would
        be taken for a private package.
        """
        if urls := self.torch_indexes(package):
            return _own_listing(package, self._listings(urls, package.name, skip_refusals=True))
        urls = (*indexes.extra_index_urls, indexes.index_url or self.uv.default_index)
        skip_refusals = self.uv.access.environ.get("UV_INDEX_STRATEGY", "first-index") != "first-index"
        listings: Iterable[FilesByVersion] = self._listings(urls, package.name, skip_refusals=skip_refusals)
        if indexes.merged:
            listings = [_merged(listings)]
        last_resorts = self._listings(indexes.last_resorts, package.name, skip_refusals=skip_refusals)
        return _own_listing(package, chain(listings, last_resorts))

    def _listings(self, urls: Sequence[str], name: str, *, skip_refusals: bool) -> Iterator[FilesByVersion]:
        """Yield the listing of each index that has the package. Fetch one only when it is asked for.

        uv passes over a refused login where it looks in every index. If no index has the package, that may be why.
        """
        refusals = []
        is_found = False
        for url in urls:
            try:
                listing = self._listing(url, name)
            except LoginRefused as refusal:
                if not skip_refusals:
                    raise
                refusals.append(refusal)
                continue
            if listing:
                is_found = True
                yield listing
        if refusals and not is_found:
            raise refusals[0]

    def _fetch_listing(self, index: str, name: str) -> FilesByVersion:
        if self.uv.access.is_flat(index):
            return self._flat_listing(index, name)
        return self._installable_releases(self._pages.project_files(index, name), name)

    def _make_flat_listing(self, place: str, name: str) -> FilesByVersion:
        return self._installable_releases(self._flat_files(place), name)

    def _installable_releases(self, listed: list[File], name: str) -> FilesByVersion:
        """Keep the package's releases that have a file for this interpreter."""
        by_version: FilesByVersion = {}
        for file in listed:
            if version := _version_in(file.name, name):
                by_version.setdefault(version, []).append(file)
        return {version: files for version, files in by_version.items() if any(map(self._is_installable, files))}

    def _is_installable(self, file: File) -> bool:
        with suppress(InvalidSpecifier):  # installers ignore a Requires-Python that they cannot parse
            if not SpecifierSet(file.requires_python or "").contains(self.interpreter.version, prereleases=True):
                return False
        return self.interpreter.file_priority(file.name) is not None


def _own_listing(package: Package, listings: Iterable[FilesByVersion]) -> FilesByVersion:
    """Return the first listing that has this release, or else the first of all."""
    own_version = parse_version(package.version)
    first: FilesByVersion = {}
    for listing in listings:
        if own_version is None or own_version in listing:
            return listing
        first = first or listing
    return first


def _merged(listings: Iterable[FilesByVersion]) -> FilesByVersion:
    """Join listings. A release that several have comes from the first."""
    merged: FilesByVersion = {}
    for listing in listings:
        merged = listing | merged
    return merged


def _allowed_by(binaries: Binaries, name: str, listing: FilesByVersion) -> FilesByVersion:
    """Leave out the files that `--no-binary` or `--only-binary` rules out, and the releases that have no other."""

    def is_refused(file: File) -> bool:
        if file.name.endswith(".whl"):
            return binaries.refuses_wheels_of(name)
        return binaries.refuses_sources_of(name)

    allowed: FilesByVersion = {}
    for version, files in listing.items():
        if kept := [file for file in files if not is_refused(file)]:
            allowed[version] = kept
    return allowed


def _version_in(filename: str, name: str) -> Version | None:
    """Return the version in a file's name, or None if the file is not of this package."""
    if filename.endswith(".whl"):
        name_and_version = "-".join(filename.split("-")[:2])
    else:
        name_and_version = re.sub(r"\.tar\.gz$|\.zip$", "", filename)
    # In the name of a source archive, both parts may hold hyphens: my-lib-1.0-1.tar.gz
    for hyphen in re.finditer("-", name_and_version):
        if normalise(name_and_version[: hyphen.start()]) == name:
            return parse_version(name_and_version[hyphen.end() :])
    return None
