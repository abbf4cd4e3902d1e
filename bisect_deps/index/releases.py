"""A package's files and releases, as far as one interpreter can install them. Each page is fetched once."""

from __future__ import annotations

import re
import threading
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from typing import TYPE_CHECKING

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import Version

from bisect_deps.index.interpreter import Interpreter
from bisect_deps.index.uv import Uv
from bisect_deps.model.packages import Change, Package, Release, normalise, parse_version

if TYPE_CHECKING:
    from bisect_deps.index.pages import File, Pages


class Releases:
    def __init__(self, uv: Uv, interpreter: Interpreter) -> None:
        self.uv, self.interpreter = uv, interpreter
        self._pages: Pages | None = None
        self._files: dict[tuple[str, str], dict[Version, list[File]]] = {}
        self._locks: defaultdict[object, threading.Lock] = defaultdict(threading.Lock)

    def of(self, change: Change) -> list[Release]:
        """Oldest first. Builds for another accelerator (`+cpu`, where the sides have `+cu128`) are left out."""
        sides = [package for package in (change.bad, change.good) if package and not package.url]
        found: dict[Version, Release] = {}
        for side in sides:
            own = parse_version(side.version)
            for version, files in self.files(side).items():
                if version.local == (own.local if own else None):
                    found.setdefault(version, self._release(side.at(str(version)), files))
        return [found[version] for version in sorted(found)]

    def _release(self, package: Package, files: list[File]) -> Release:
        live = [file for file in files if not file.yanked]
        best = self.best(live or files)
        published = min((file.uploaded for file in files if file.uploaded), default=None)
        return Release(package, published, yanked=not live, url=best.url if best else None)

    def best(self, files: Iterable[File], as_of: datetime | None = None) -> File | None:
        there = [file for file in files if not (as_of and file.uploaded and file.uploaded >= as_of)]
        ranked = [(rank, file) for file in there if (rank := self.interpreter.preference(file.name))]
        return max(ranked, key=lambda pair: pair[0])[1] if ranked else None

    def file_of(self, package: Package) -> File | None:
        """The file that this package stands for."""
        named = [file for file in self.files_of(package) if package.file in (None, file.name)]
        return self.best(file for file in named if not package.hashes or f"sha256:{file.sha256}" in package.hashes)

    def files_of(self, package: Package) -> list[File]:
        version = parse_version(package.version)
        return self.files(package).get(version, []) if version and not package.url else []

    def files(self, package: Package) -> dict[Version, list[File]]:
        """From the first index that has this release, so that a namesake on a public index is never taken for it."""
        indexes = self.uv.access.indexes_for(package.indexes, package.name)
        own = parse_version(package.version)
        urls: list[str | None] = [] if indexes.no_index else [*indexes.extra_index_urls, indexes.index_url]
        found: dict[Version, list[File]] = {}
        for link in indexes.find_links:
            found.update(self._page(link, package.name))
        listed: dict[Version, list[File]] = {}
        for url in urls:
            page = self._page(f"{(url or self.uv.default_index).rstrip('/')}/{package.name}/", package.name)
            listed = page if own in page else listed or page
            if own in page or (page and not own):
                break
        return {**found, **listed}

    def _page(self, place: str, name: str) -> dict[Version, list[File]]:
        with self._locks[None]:
            if self._pages is None:
                from bisect_deps.index.pages import Pages

                self._pages = Pages(self.uv.access.environ)
        with self._locks[place, name]:
            if (place, name) not in self._files:
                by_version: defaultdict[Version, list[File]] = defaultdict(list)
                for file in self._pages.files(place):
                    if version := _version_in(file.name, name):
                        by_version[version].append(file)
                self._files[place, name] = {
                    version: files for version, files in by_version.items() if any(map(self._is_installable, files))
                }
            return self._files[place, name]

    def _is_installable(self, file: File) -> bool:
        with suppress(InvalidSpecifier):
            if not SpecifierSet(file.requires_python or "").contains(self.interpreter.version, prereleases=True):
                return False
        return self.interpreter.preference(file.name) is not None

    def dated(self, package: Package, instant: datetime) -> Package:
        """The package with the file that it meant at that instant."""
        best = self.best(self.files_of(package), instant)
        return replace(package, file=best.name, as_of=instant if best.uploaded else None) if best else package

    def close(self) -> None:
        if self._pages:
            self._pages.close()


def _version_in(filename: str, name: str) -> Version | None:
    is_wheel = filename.endswith(".whl")
    stem = "-".join(filename.split("-")[:2]) if is_wheel else re.sub(r"\.tar\.gz$|\.zip$", "", filename)
    for hyphen in re.finditer("-", stem):
        if normalise(stem[: hyphen.start()]) == name:
            return parse_version(stem[hyphen.end() :])
    return None
