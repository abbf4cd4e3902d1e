"""Tells a mishap with a download from a fault of the release, and one blocked file from a refused login."""

from __future__ import annotations

import tempfile
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from bisect_deps.index.downloads import Downloads
from bisect_deps.index.interpreter import Interpreter
from bisect_deps.index.listings import File
from bisect_deps.index.releases import Releases
from bisect_deps.installs.contents import sha256_of
from bisect_deps.installs.installer import Installer, Order
from bisect_deps.model.packages import Package, parse_version, path_of


class Mishaps:
    def __init__(self, installer: Installer, interpreter: Interpreter) -> None:
        self._installer = installer
        self._interpreter = interpreter
        self._uv = installer.uv

    def was_published_broken(self, package: Package) -> bool:
        """Whether the very file that was published cannot be unpacked. Without a hash, no download can show that.

        uv checks a hash only after unpacking, so its error is the same for a proxy's page and for a bad upload.
        """
        file = self._file_of(package)
        if not file:
            return False
        hashes = set(package.hashes)
        if file.sha256:
            hashes.add(f"sha256:{file.sha256.lower()}")
        if file.url.startswith("file:"):  # nothing was downloaded
            return not hashes or _has_hash(path_of(file.url), hashes)
        with tempfile.TemporaryDirectory(dir=self._installer.folder) as scratch:
            copy = Path(scratch, Path(file.name).name)
            if not hashes or not self._downloads(package).save(file.url, copy) or not _has_hash(copy, hashes):
                return False
            # Our download may have been luckier than uv's.
            order = Order(Package(package.name, url=copy.as_uri(), indexes=package.indexes))
            return self._installer.install([order], thorough=False).reply.is_unreadable_archive

    def serves_other_releases(self, package: Package, fetched: Iterable[Package]) -> bool:
        """Whether the index still serves a release that was fetched before, or else its oldest or newest."""
        if package.url:
            return False
        with closing(Releases(self._uv, self._interpreter)) as releases:
            listing = releases.files(package)
        others = sorted(listing.keys() - {package.parsed_version})
        known = {parse_version(other.version) for other in fetched if other.name == package.name}
        witnesses = [version for version in others if version in known] + others[:1] + others[-1:]
        downloads = self._downloads(package)
        return any(downloads.is_served(listing[version][0].url) for version in dict.fromkeys(witnesses))

    def _file_of(self, package: Package) -> File | None:
        if package.url:
            recorded = parse_qs(urlsplit(package.url).fragment).get("sha256", [""])
            return File(package.path.name, package.url.partition("#")[0], sha256=recorded[0])
        with closing(Releases(self._uv, self._interpreter)) as releases:
            return releases.file_of(package) or releases.preferred_file(releases.files_of(package), package.as_of)

    def _downloads(self, package: Package) -> Downloads:
        return Downloads(self._uv, self._uv.access.indexes_for(package.indexes, package.name))


def _has_hash(path: Path, hashes: set[str]) -> bool:
    return f"sha256:{sha256_of(path).hex()}" in hashes
