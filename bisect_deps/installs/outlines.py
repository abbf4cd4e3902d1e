"""A release's outline: its metadata and the names of its files, read with as small a download as the index allows."""

from __future__ import annotations

import csv
import io
import re
import tarfile
import tempfile
import zipfile
import zlib
from contextlib import suppress
from dataclasses import dataclass, replace
from email.message import Message
from email.parser import BytesHeaderParser
from pathlib import Path
from typing import IO, cast

from bisect_deps.index.ranges import RangedFile
from bisect_deps.index.served import NotServed, Offer, ServedFile
from bisect_deps.installs.contents import Contents
from bisect_deps.model.packages import normalise, parse_version

UNREADABLE = (NotServed, zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError, csv.Error)
_MOST_BYTES_OF_A_MEMBER = 32 << 20
_METADATA = re.compile(r"[^/]+\.dist-info/METADATA")
_PKG_INFO = re.compile(r"[^/]+/PKG-INFO")
_DATA_FOR_SITE_PACKAGES = re.compile(r"^[^/]+\.data/(purelib|platlib)/")


@dataclass(frozen=True)
class Outline:
    metadata: bytes
    record: bytes = b""  # empty where the files are not known
    wheel_size: int | None = None  # None for a source archive, and where the server does not say

    @property
    def headers(self) -> Message:
        return BytesHeaderParser().parsebytes(self.metadata)

    def describes(self, name: str) -> bool:
        return normalise(str(self.headers["Name"])) == name and bool(parse_version(str(self.headers["Version"])))

    def as_contents(self, parent: Path) -> Contents:
        """Lay it out as an installed distribution whose files cannot be read."""
        site = tempfile.mkdtemp(dir=parent)
        folder = Path(site, "outline.dist-info")
        folder.mkdir()
        (folder / "METADATA").write_bytes(self.metadata)
        with (folder / "RECORD").open("w", encoding="utf-8", newline="") as stream:
            csv.writer(stream).writerows(self._files().items())
        return Contents(site, folder.name)

    def _files(self) -> dict[str, str]:
        """Return the digest of each file in site-packages. One that has none could not be compared with another."""
        files = {}
        for row in csv.reader(io.StringIO(self.record.decode(errors="replace"))):
            if len(row) > 1 and row[1].startswith("sha256="):
                path = _DATA_FOR_SITE_PACKAGES.sub("", row[0])
                if not path.startswith("/") and ".." not in path.split("/"):
                    files[path] = row[1]
        return files


def of_archive(stream: IO[bytes], filename: str) -> Outline | None:
    """Read a wheel or a source archive. Return None if only a build can tell its requirements."""
    if filename.endswith(".whl"):
        return _of_wheel(stream)
    stream.seek(0)
    with tarfile.open(fileobj=stream) as archive:
        for member in archive:
            if _PKG_INFO.fullmatch(member.name) and member.isfile() and (content := archive.extractfile(member)):
                outline = Outline(content.read(_MOST_BYTES_OF_A_MEMBER))
                if _states_requirements(outline.headers):
                    return outline
    return None


def without_download(file: ServedFile, name: str) -> Outline | None:
    """Read a wheel's outline by ranges, or else the metadata beside it. Return None if the server has neither."""
    offer = file.offer()
    if outline := _by_ranges(file, offer):
        return outline
    with suppress(NotServed):
        outline = Outline(file.metadata(), wheel_size=offer.size)
        if outline.describes(name):
            return outline
    return _by_ranges(file, file.offer_by_trying())


def _by_ranges(file: ServedFile, offer: Offer) -> Outline | None:
    if offer.has_ranges and offer.size:
        with suppress(*UNREADABLE):
            return _of_wheel(cast("IO[bytes]", RangedFile(offer.size, file.part)))
    return None


def _of_wheel(stream: IO[bytes]) -> Outline | None:
    size = stream.seek(0, io.SEEK_END)
    with zipfile.ZipFile(stream) as wheel:
        found = [path for path in wheel.namelist() if _METADATA.fullmatch(path)]
        if len(found) != 1:
            return None
        outline = Outline(_member(wheel, found[0]), wheel_size=size)
        record = found[0].removesuffix("METADATA") + "RECORD"
        if record in wheel.namelist():
            return replace(outline, record=_member(wheel, record))
        return outline


def _member(wheel: zipfile.ZipFile, path: str) -> bytes:
    with wheel.open(path) as stream:
        return stream.read(_MOST_BYTES_OF_A_MEMBER)


def _states_requirements(headers: Message) -> bool:
    """Whether a source archive lists its requirements. From metadata 2.2 on, an empty list can be believed too."""
    if headers.get_all("Requires-Dist"):
        return True
    version = parse_version(str(headers["Metadata-Version"]))
    dynamic = [str(field).lower() for field in headers.get_all("Dynamic") or []]
    return version is not None and version.release >= (2, 2) and "requires-dist" not in dynamic
