"""What pip collects before it installs. Only these lines show which packages do not come from an index."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from dataclasses import replace

from bisect_deps.model.errors import BisectError
from bisect_deps.model.packages import Indexes, Package, normalise, path_of
from bisect_deps.snapshots.logs.mentions import VERSION, file_name, logged_package, release_in, url_of
from bisect_deps.snapshots.projects import is_project, project_name
from bisect_deps.snapshots.requirement_lines import NAME

_MOST_PLACES = 200  # of each kind, in one run of pip
_REQUIREMENT = re.compile(
    rf"""
    (?P<name>{NAME}) (?:\[[^\]]*\])?
    (?: ==(?P<version>{VERSION})$              # lib==1.0
      | (?:\ ?@|\ from)\ (?P<url>\S+)          # lib @ URL
    )?
    """,
    re.VERBOSE,
)
_URL = re.compile(r"[a-z][a-z+]*:/")
_RESOLVED = re.compile(r"Resolved (?P<repository>\S+) to commit (?P<commit>[0-9a-f]+)")
_EGG = re.compile(rf"[#&]egg=({NAME})")
_SUBDIRECTORY = re.compile(r"[#&](subdirectory=[^&]+)")
_INSTALL_COMMAND = re.compile(r"\bpip3? install ")


class PipChoices:
    """The lines of one run of pip."""

    def __init__(self) -> None:
        self.chosen: dict[str, Package] = {}  # when pip backtracks, its last choice stands
        self.current: str | None = None  # the package that pip is working on, if it has told its name
        self._places: dict[str, str] = {}  # of the direct installs, by name
        self._unnamed: list[str] = []  # the places for which pip gives no name
        self._collected: set[str] = set()
        self._built: list[str] = []
        self._find_links: list[str] = []
        self._folder_indexes: list[str] = []

    def read(self, line: str) -> None:
        verb, _, rest = line.partition(" ")
        subject = rest.partition(" (from ")[0]
        listed = line.partition(": ")[2].split(", ")
        if verb in ("Collecting", "Obtaining"):
            self._collect(subject)
        elif verb == "Processing":
            self._process(subject)
        elif line.startswith(("Downloading ", "Using cached ")):
            self._choose(release_in(subject.removeprefix("cached ").partition(" ")[0]))
        elif resolved := _RESOLVED.fullmatch(line):
            self._pin_commit(resolved["repository"], resolved["commit"])
        elif line.startswith("Building wheels for collected packages: "):
            self._built = [normalise(name) for name in listed]
        elif line.startswith("Looking in links: "):
            self._find_links = [_folder_of(link) for link in listed[:_MOST_PLACES]]
        elif line.startswith("Looking in indexes: "):
            self._folder_indexes = [_folder_of(url) for url in listed[:_MOST_PLACES] if url.startswith("file:")]
        elif _INSTALL_COMMAND.search(line):
            self._read_command(line)

    def with_origins(self, installed: list[Package]) -> tuple[list[Package], list[str]]:
        """Give each package that pip installed its origin. Also return the places whose package is not known."""
        places = dict(self._places)
        strangers = [package.name for package in installed if package.name not in self._collected]
        unnamed = self._name_places(strangers, places)
        packages = []
        for package in installed:
            chosen = self.chosen.get(package.name)
            if package.name in places:
                package = logged_package(package.name, package.version, places[package.name]) or package
            elif chosen:
                package = replace(package, indexes=chosen.indexes)
            elif unnamed and package.name in self._built and package.name not in self._collected:
                continue  # it came from one of those places, so no index may supply it
            packages.append(package)
        return packages, unnamed

    def _name_places(self, strangers: list[str], places: dict[str, str]) -> list[str]:
        """Pair the unnamed places with the packages that pip never collected by name. Return the places left over."""
        unnamed = []
        for place in self._unnamed:
            name = _likely_name(place)
            if name in strangers and name not in places:
                places[name] = place
            else:
                unnamed.append(place)
        left = [name for name in strangers if name not in places]
        built = [name for name in self._built if name in left]  # in the order in which pip collected them
        if len(built) == len(unnamed):
            places.update(zip(built, unnamed, strict=True))
            return []
        if len(left) == len(unnamed) == 1:
            places[left[0]] = unnamed[0]
            return []
        return unnamed if left else []

    def _collect(self, subject: str) -> None:
        if _URL.match(subject):
            self._add_place(subject)
        elif requirement := _REQUIREMENT.match(subject):
            name = normalise(requirement["name"])
            if requirement["url"]:
                self._add_place(requirement["url"], name)
                return
            self.current = name
            self._collected.add(name)
            self._choose(logged_package(name, requirement["version"]))

    def _process(self, path: str) -> None:
        """Read a local file or folder. pip words it alike whether it was asked for by its path or found by a search."""
        if not path.startswith((".", "/")):
            return
        release = release_in(path)
        folder = os.path.dirname(os.path.abspath(path))
        if release and folder in self._find_links:
            if os.path.isfile(path):
                release = replace(release, indexes=Indexes(find_links=(folder,)))
            self._choose(release)
        elif release and self._is_from_an_index(folder):
            self._choose(release)
        else:
            self._add_place(path)

    def _is_from_an_index(self, folder: str) -> bool:
        if "/pip/wheels/" in folder:  # pip's cache of what it has built
            return True
        # An index that is a folder keeps its files within it, or beside it.
        return any(f"{folder}/".startswith(f"{os.path.dirname(index)}/") for index in self._folder_indexes)

    def _read_command(self, line: str) -> None:
        """Take the wheels that an echoed command gives by URL, since pip then prints only `Collecting lib==1.0`."""
        for word in line.split():
            url = word.strip("'\"")
            if _URL.match(url) and url.endswith(".whl"):
                self._add_place(url)

    def _add_place(self, location: str, name: str | None = None) -> None:
        release = release_in(location)
        if egg := _EGG.search(location):
            name = name or normalise(egg[1])
        if release and (not name or name == release.name):
            name = release.name
            self.chosen[name] = replace(release, url=url_of(location))
        self.current = name
        if name:
            self._places[name] = location
            self._collected.add(name)
        elif len(self._unnamed) < _MOST_PLACES:
            self._unnamed.append(location)

    def _choose(self, release: Package | None) -> None:
        if release and release.name not in self._places:
            self.chosen[release.name] = release
            self.current = release.name
            self._collected.add(release.name)

    def _pin_commit(self, repository: str, commit: str) -> None:
        """Put the commit in place of the branch or tag that was asked for."""
        if self.current in self._places:
            self._places[self.current] = _at_commit(self._places[self.current], repository, commit)
        elif self._unnamed and not self.current:
            self._unnamed[-1] = _at_commit(self._unnamed[-1], repository, commit)


def _at_commit(asked: str, repository: str, commit: str) -> str:
    url = f"git+{repository}@{commit}"
    if subdirectory := _SUBDIRECTORY.search(asked):
        url += f"#{subdirectory[1]}"
    return url


def _folder_of(link: str) -> str:
    return os.path.abspath(link.removeprefix("file://"))


def _likely_name(place: str) -> str:
    """Return the name of the project in a folder on this machine, or else the last part of the place's path."""
    url = url_of(place)
    with suppress(BisectError, OSError, ValueError):  # a log's words need not be a path that can be read
        if url.startswith("file:") and is_project(path_of(url)):
            return project_name(path_of(url))
    return normalise(file_name(place).partition("@")[0].removesuffix(".git"))
