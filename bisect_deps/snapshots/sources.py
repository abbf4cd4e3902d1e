"""Where a package comes from: an index, a git repository, a URL or a path."""

from __future__ import annotations

import re

from bisect_deps.model.packages import Indexes, Package, path_of
from bisect_deps.snapshots.document import Document
from bisect_deps.snapshots.projects import project_name
from bisect_deps.snapshots.requirement_lines import NAME

_TRAILING_EXTRAS = re.compile(r"\[[\w, -]*\]$")  # ./lib[dev]
_EGG_NAME = re.compile(rf"[#&]egg=({NAME})")
_EGG_PARAMETER = re.compile(r"&egg=[^&]*|egg=[^&]*&?")  # with the `&` that joins it to another parameter
_ARCHIVE_NAME = re.compile(  # lib-1.0-py3-none-any.whl, or lib-1.0.tar.gz
    rf"(?P<name>{NAME}?)-(?P<version>\d[^-]*?)(-.*\.whl|\.tar\.gz|\.zip)"
)


def index_named(url: str | None) -> Indexes:
    """Return the index that a lock names, for which no other may stand in."""
    if not url:
        return Indexes()
    return Indexes(url.rstrip("/"), exclusive=True)


def git_url(repository: str, commit: str | None, subdirectory: str | None = None) -> str:
    """Spell a git source as pip does."""
    url = repository
    if not url.startswith("git+"):
        url = f"git+{url}"
    if commit:
        url += f"@{commit}"
    if subdirectory:
        url += f"#subdirectory={subdirectory}"
    return url


def package_at(location: str, document: Document, *, name: str | None = None) -> Package:
    """Return the package at a URL or a path. Raise ValueError if nothing tells its name."""
    location = _TRAILING_EXTRAS.sub("", location)
    if egg := _EGG_NAME.search(location):
        name = name or egg[1]
        location = _EGG_PARAMETER.sub("", location).rstrip("#")
    url = location
    if "://" not in location:
        url = document.local_url(location.removeprefix("file:"))
    path = path_of(url)
    if archive := _ARCHIVE_NAME.fullmatch(path.name):
        return Package(name or archive["name"], archive["version"], url=url)
    if name:
        return Package(name, url=url)
    if url.startswith("file:"):
        return Package(project_name(path), url=url)
    raise ValueError("the package has no name; write it as `name @ URL`")
