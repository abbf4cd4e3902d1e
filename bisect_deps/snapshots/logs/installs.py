"""Replays the install lines of pip, uv and Poetry. The last install of a package wins."""

from __future__ import annotations

import re
from dataclasses import replace

from bisect_deps.model.packages import Package, normalise
from bisect_deps.snapshots.logs.failed_installs import FailedInstalls
from bisect_deps.snapshots.logs.mentions import VERSION, logged_package
from bisect_deps.snapshots.logs.pip_choices import PipChoices
from bisect_deps.snapshots.requirement_lines import NAME

# Requirement already satisfied: lib>=1 in /opt/lib/python3.11/site-packages (from app) (1.0)
_PIP_SATISFIED = re.compile(rf"Requirement already (?:satisfied|up-to-date): (?P<name>{NAME})")
_LAST_VERSION = re.compile(rf" \((?P<version>{VERSION})\)$")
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
    \ \( (?P<releases>[^)]*) \)  # (2.0), (1.0 -> 2.0) or (2.0 /path/to/lib)
    (?P<outcome>.*)
    """,
    re.VERBOSE,
)
_POETRY_DID_NOTHING = re.compile("Failed|Skipped.*Not (needed|required)")


class Installs:
    def __init__(self) -> None:
        self.packages: dict[str, Package] = {}
        self.order: dict[str, None] = {}  # in which pip installed them, as an ordered set
        self.failures = FailedInstalls()
        self.unknown_places: list[str] = []  # from which pip installed a package that it did not name
        self._pip = PipChoices()

    def read(self, line: str) -> None:
        if self.failures.read(line, self._pip):
            self._pip = PipChoices()
            return
        self._pip.read(line)
        self._read_pip(line)
        self._read_uv(line)
        self._read_poetry(line)

    def confirm(self, package: Package) -> None:
        """Record a package that is shown to be there. A bare version says nothing against its known origin."""
        known = self.packages.get(package.name)
        if known and not package.url and known.version in ("", package.version):
            package = replace(known, version=package.version)
        self.packages[package.name] = package

    def _read_pip(self, line: str) -> None:
        if line.startswith("Successfully installed "):
            self._finish_pip(line.split()[2:])
        elif line.startswith("Successfully uninstalled "):
            name, _, _ = line.split()[2].rpartition("-")
            self._remove(name)
        elif line.startswith("Installing collected packages: "):
            for name in map(normalise, line.partition(": ")[2].split(", ")):
                self.order.pop(name, None)
                self.order[name] = None
        elif satisfied := _PIP_SATISFIED.match(line):
            last = _LAST_VERSION.search(line)
            if last and (package := logged_package(satisfied["name"], last["version"])):
                self.confirm(package)

    def _finish_pip(self, releases: list[str]) -> None:
        named = []
        for release in releases:
            name, _, version = release.rpartition("-")
            if package := logged_package(name, version):
                named.append(package)
        installed, unknown_places = self._pip.with_origins(named)
        self._pip = PipChoices()
        self.unknown_places += unknown_places
        self._install(installed)

    def _read_uv(self, line: str) -> None:
        change = _UV_CHANGE.fullmatch(line)
        if not change:
            return
        if change["sign"] == "-":
            self._remove(change["name"])
        elif package := logged_package(change["name"], change["version"], change["origin"] or change["url"]):
            self._install([package])

    def _read_poetry(self, line: str) -> None:
        # Poetry announces installs that may yet fail, even after an error, so only a new run gets over a failure.
        if line.startswith("Package operations: "):
            self.failures.go_on([])
        change = _POETRY_CHANGE.fullmatch(line)
        if not change or _POETRY_DID_NOTHING.search(change["outcome"]):
            return
        version, _, origin = change["releases"].rpartition(" -> ")[2].partition(" ")
        package = logged_package(change["name"], version, origin if "/" in origin else None)
        if change["verb"] == "Removing":
            self._remove(change["name"])
        elif package:
            self.packages[package.name] = package

    def _install(self, packages: list[Package]) -> None:
        self.packages.update((package.name, package) for package in packages)
        self.failures.go_on(packages)

    def _remove(self, name: str) -> None:
        self.packages.pop(normalise(name), None)
