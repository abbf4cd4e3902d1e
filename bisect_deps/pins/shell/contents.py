"""What the files that an install is given ask for: requirements files, local projects and wheels."""

from __future__ import annotations

import email
import os
import re
import zipfile
from dataclasses import dataclass, field
from pathlib import Path

from bisect_deps.model.errors import BisectError
from bisect_deps.model.packages import normalise
from bisect_deps.pins.requirement_text import parse_requirement
from bisect_deps.snapshots.recognition import relock_command
from bisect_deps.snapshots.requirement_lines import logical_lines, split_options
from bisect_deps.textfile import parse_toml, read_text

_INCLUDE = re.compile(r"(?:-(?P<short>[rc])|--(?P<long>r|c)(?:equirement|onstraint)s?)[=\s]*(?P<path>.+)")
_LOCATION = re.compile(r"-e|--editable|[^-]")  # a line that is no requirement, and no other option


@dataclass
class Contents:
    names: set[str] = field(default_factory=set)  # of the packages that are asked for
    held: set[str] = field(default_factory=set)  # those with an editable line, or constraint, that has no marker
    locked: set[str] = field(default_factory=set)  # those whose version a generated lock fixes
    is_partly_unknown: bool = False  # so it may ask for anything
    has_hashes: bool = False
    has_no_index: bool = False
    _seen: set[Path] = field(default_factory=set)

    def read_requirements(self, path: Path | None, *, only_constrains: bool = False) -> None:
        """Add a requirements file and its includes. None stands for one that cannot be found."""
        if path and path.name == "pyproject.toml":
            self.read_location(path.parent)
            return
        if path and path.resolve() in self._seen:
            return
        text = _text_of(path)
        if path is None or text is None:
            self.is_partly_unknown = self.is_partly_unknown or not only_constrains
            return
        self._seen.add(path.resolve())
        is_lock = bool(relock_command(path))
        for line in logical_lines(text):
            self.has_hashes = self.has_hashes or bool(re.search(r"--hash\b|--require-hashes", line.text))
            self.has_no_index = self.has_no_index or "--no-index" in line.text.split()
            if include := _INCLUDE.fullmatch(line.text):
                constrains = only_constrains or (include["short"] or include["long"]) == "c"
                self.read_requirements(path.parent / include["path"].strip("'\""), only_constrains=constrains)
            elif requirement := parse_requirement(split_options(line.text)[0]):
                name = normalise(requirement.name)
                if not only_constrains:
                    self.names.add(name)
                if is_lock:
                    self.locked.add(name)
                elif not requirement.marker:
                    self.held.add(name)
            elif not only_constrains and _LOCATION.match(line.text):
                self.is_partly_unknown = True

    def read_location(self, path: Path | None) -> None:
        """Add a local project or wheel, with all of its extras."""
        lines = None
        if path and path.suffix == ".whl":
            lines = _needs_of_wheel(path)
        elif path:
            lines = _needs_of_project(path / "pyproject.toml")
        if lines is None:
            self.is_partly_unknown = True
        for line in lines or []:
            if requirement := parse_requirement(line):
                self.names.add(normalise(requirement.name))


def _text_of(path: Path | None) -> str | None:
    if path is None or not os.path.isfile(path):
        return None
    try:
        return read_text(path)
    except BisectError:
        return None


def _needs_of_project(pyproject: Path) -> list[str] | None:
    """Return a project's name and requirements, or None unless they are written out."""
    try:
        project = parse_toml(_text_of(pyproject) or "", str(pyproject))["project"]
        if any("dependencies" in key for key in project.get("dynamic", [])):
            return None
        optional = [line for lines in project.get("optional-dependencies", {}).values() for line in lines]
        return [str(line) for line in (project["name"], *project.get("dependencies", []), *optional)]
    except (BisectError, KeyError, TypeError, AttributeError):  # the last two, for a value of the wrong type
        return None


def _needs_of_wheel(path: Path) -> list[str] | None:
    try:
        with zipfile.ZipFile(path) as wheel:
            for name in wheel.namelist():
                if re.fullmatch(r"[^/]+\.dist-info/METADATA", name):
                    return email.message_from_bytes(wheel.read(name)).get_all("Requires-Dist", [])
    except (OSError, zipfile.BadZipFile):
        pass
    return None
