"""Replays the install lines of pip, uv and Poetry. The last install of a package wins."""

from __future__ import annotations

import re
from dataclasses import replace

from bisect_deps.model.packages import Package, normalise, parse_version
from bisect_deps.snapshots.requirement_lines import NAME

VERSION = r"\d[\w.!+-]*"

# Requirement already satisfied: lib>=1 in /opt/lib/python3.11/site-packages (from app) (1.0)
_PIP_SATISFIED = re.compile(
    rf"Requirement already (?:satisfied|up-to-date): (?P<name>{NAME}).* in \S+.*\((?P<version>{VERSION})\)"
)
_UV_CHANGE = re.compile(
    rf"""
    (?P<sign>[-+~])\ (?P<name>{NAME})
    (?: ==(?P<version>{VERSION}) (?:\ \(from\ (?P<origin>\S+)\))?  # + lib==1.0 (from file:///lib)
      | \ @\ (?P<url>\S+)                                          # + lib @ file:///lib
    )
    """,
    re.VERBOSE,
)
_POETRY_CHANGE = re.compile(
    rf"""
    [-•*\u2013\u2014]\ (?P<verb>Installing|Updating|Downgrading|Removing)\ (?P<name>{NAME})
    \ \( (?:[^)]*\ ->\ )? (?P<version>{VERSION}) [^)]* \)  # (2.0), or (1.0 -> 2.0)
    (?P<outcome>.*)
    """,
    re.VERBOSE,
)
_POETRY_DID_NOTHING = re.compile("Failed|Skipped.*Not (needed|required)")


def logged_package(name: str, version: str | None, location: str | None = None) -> Package | None:
    """Return the package that a line names, or None if the line only looks as if it named one."""
    parsed = parse_version(version)
    if not re.fullmatch(NAME, name) or not (parsed or location):
        return None
    if location and location.startswith("/"):
        location = f"file://{location}"
    package = Package(normalise(name), str(parsed or ""), url=location)
    return replace(package, editable=package.is_local)


class Installs:
    def __init__(self) -> None:
        self.packages: dict[str, Package] = {}
        self.order: dict[str, None] = {}  # in which pip installed them, as an ordered set

    def read(self, line: str) -> None:
        self._read_pip(line)
        self._read_uv(line)
        self._read_poetry(line)

    def _read_pip(self, line: str) -> None:
        if line.startswith("Successfully installed "):
            for release in line.split()[2:]:
                name, _, version = release.rpartition("-")
                self._install(name, version)
        elif line.startswith("Successfully uninstalled "):
            name, _, _ = line.split()[2].rpartition("-")
            self._remove(name)
        elif line.startswith("Installing collected packages: "):
            for name in map(normalise, line.partition(": ")[2].split(", ")):
                self.order.pop(name, None)
                self.order[name] = None
        elif satisfied := _PIP_SATISFIED.fullmatch(line):
            self._install(satisfied["name"], satisfied["version"])

    def _read_uv(self, line: str) -> None:
        change = _UV_CHANGE.fullmatch(line)
        if not change:
            return
        if change["sign"] == "-":
            self._remove(change["name"])
        else:
            self._install(change["name"], change["version"], change["origin"] or change["url"])

    def _read_poetry(self, line: str) -> None:
        change = _POETRY_CHANGE.fullmatch(line)
        if not change or _POETRY_DID_NOTHING.search(change["outcome"]):
            return
        if change["verb"] == "Removing":
            self._remove(change["name"])
        else:
            self._install(change["name"], change["version"])

    def _install(self, name: str, version: str | None, location: str | None = None) -> None:
        if package := logged_package(name, version, location):
            self.packages[package.name] = package

    def _remove(self, name: str) -> None:
        self.packages.pop(normalise(name), None)
