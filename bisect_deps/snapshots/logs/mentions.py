"""How a log names a package: by a version, a file or a place."""

from __future__ import annotations

import os
import re
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

from bisect_deps.model.packages import Package, normalise, parse_version
from bisect_deps.snapshots.requirement_lines import NAME

VERSION = r"\d[\w.!+-]*"

_SDIST_SUFFIXES = (".tar.gz", ".zip", ".tar.bz2", ".tgz")
_MASKED_LOGIN = re.compile(r"://[^/@*]*\*{3,4}@")  # pip prints user:****@, and GitHub Actions ***@


def logged_package(name: str, version: str | None, location: str | None = None) -> Package | None:
    """Return the package that a line names, or None if the line only looks as if it named one."""
    parsed = parse_version(version)
    if not re.fullmatch(NAME, name) or not (parsed or location):
        return None
    package = Package(normalise(name), str(parsed or ""))
    if location:
        package = replace(package, url=url_of(location))
    return replace(package, editable=package.is_local)


def url_of(location: str) -> str:
    """Return a logged path or URL as one that can be installed. A relative path counts from the current folder."""
    if location.startswith("/"):
        return f"file://{location}"
    if location.startswith("."):
        return Path(os.path.abspath(location)).as_uri()
    if location.startswith("file:"):
        return location.partition("#sha256=")[0]
    if location.startswith("git+ssh:"):
        return _MASKED_LOGIN.sub("://git@", location, count=1)
    return _MASKED_LOGIN.sub("://", location, count=1)


def file_name(location: str) -> str:
    without_query = re.split(r"[#?]", location, maxsplit=1)[0]
    return unquote(without_query.rstrip("/").rpartition("/")[2])


def release_in(location: str) -> Package | None:
    """Return the release that the name of a wheel or an sdist stands for."""
    name = file_name(location).removesuffix(".metadata")
    if name.endswith(".whl") and name.count("-") > 1:
        project, version, _tags = name.split("-", 2)
        return logged_package(project, version)
    for suffix in _SDIST_SUFFIXES:
        if name.endswith(suffix):
            project, _, version = name.removesuffix(suffix).rpartition("-")
            return logged_package(project, version)
    return None
