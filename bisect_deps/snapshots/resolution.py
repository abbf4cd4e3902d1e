"""Reads what `uv pip compile --format pylock.toml` prints.

A user's pylock.toml goes to `formats/pylock.py`, which takes much that the standard forbids and points at lines.
"""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from packaging import pylock

from bisect_deps.model.errors import input_error
from bisect_deps.model.packages import Package
from bisect_deps.snapshots.document import Table
from bisect_deps.snapshots.sources import git_url, in_subdirectory, index_named
from bisect_deps.snapshots.target import Target
from bisect_deps.textfile import parse_toml

_SOURCE = "uv's resolution"

_File = pylock.PackageWheel | pylock.PackageSdist | pylock.PackageArchive


@dataclass(frozen=True)
class ResolvedPackage:
    package: Package
    file_names: tuple[str, ...]  # of its wheels and then its sdist; none for a git, directory or archive source


def read_resolution(text: str, target: Target) -> list[ResolvedPackage]:
    """Return the packages whose markers hold. uv has already applied the target's extras and groups."""
    data = parse_toml(text, _SOURCE)
    for entry in data.get("packages", []):
        _standardise_sdist_name(entry)
    try:
        lock = pylock.Pylock.from_dict(data)
    except pylock.PylockValidationError as error:
        raise input_error(_SOURCE, None, f"is not a valid pylock.toml: {error}") from None
    return [
        ResolvedPackage(_package(entry), tuple(map(_file_name, _release_files(entry))))
        for entry in lock.packages
        if not entry.marker or target.applies(str(entry.marker), extras=(), dependency_groups=())
    ]


def _standardise_sdist_name(entry: Table) -> None:
    """Give an sdist a name that packaging accepts. Its real name is still in its URL.

    uv also takes sdists from before their names were standardised, such as lib-1.0.tgz and lib-1.0-1.tar.gz.
    """
    if "sdist" in entry:
        entry["sdist"]["name"] = f"{entry['name']}-{entry['version']}.tar.gz"


def _package(entry: pylock.Package) -> Package:
    files = _release_files(entry)
    if entry.archive:
        files.append(entry.archive)
    return Package(
        entry.name,
        str(entry.version or ""),
        url=_direct_url(entry),
        editable=bool(entry.directory and entry.directory.editable),
        indexes=index_named(entry.index, entry.name),
        hashes=frozenset(f"sha256:{file.hashes['sha256']}" for file in files if "sha256" in file.hashes),
    )


def _direct_url(entry: pylock.Package) -> str | None:
    """Return where a package comes from, unless that is an index."""
    if entry.vcs:
        return git_url(_url_of(entry.vcs), entry.vcs.commit_id, entry.vcs.subdirectory)
    if entry.directory:
        return in_subdirectory(_local_url(entry.directory.path), entry.directory.subdirectory)
    if entry.archive:
        return in_subdirectory(_url_of(entry.archive), entry.archive.subdirectory)
    urls = [_url_of(file) for file in _release_files(entry)]
    if len(urls) == 1 and entry.index is None and urls[0].startswith("file:"):
        return urls[0]
    return None


def _release_files(entry: pylock.Package) -> list[_File]:
    files: list[_File] = list(entry.wheels or [])
    if entry.sdist:
        files.append(entry.sdist)
    return files


def _file_name(file: _File) -> str:
    return unquote((file.url or file.path or "").rpartition("/")[2])


def _url_of(source: _File | pylock.PackageVcs) -> str:
    return source.url or _local_url(source.path or "")


def _local_url(path: str) -> str:
    """Return the URL of a path. uv counts paths from the current folder when it writes to no file."""
    return Path(os.path.abspath(path)).as_uri()
