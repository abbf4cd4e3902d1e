"""pyproject.toml, for uv, Poetry, PDM and plain pip. `pins/pyproject/` reads it, and decides where a pin goes."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import ClassVar

from bisect_deps.index.resolving import Wanted
from bisect_deps.model.pins import Pin
from bisect_deps.pins import coverage
from bisect_deps.pins.edited_file import EditedFile
from bisect_deps.pins.editor import Arrival, CannotEdit, Editor, Entry, Made
from bisect_deps.pins.editors.setup_cfg import SetupCfgEditor
from bisect_deps.pins.editors.setup_py import SetupPyEditor
from bisect_deps.pins.pyproject import poetry, sections
from bisect_deps.pins.pyproject.placing import PUBLISHED, Placing
from bisect_deps.pins.pyproject.project import Project, Tool
from bisect_deps.pins.pyproject.sections import Declared, Role, Section, SectionReader
from bisect_deps.pins.pyproject.writing import Writer
from bisect_deps.pins.setuptools_editor import entries_in, refuse_url
from bisect_deps.pins.survey import our_pins
from bisect_deps.pins.toml_edits import TomlEdits, is_toml, quoted, value_at
from bisect_deps.snapshots.projects import project_name
from bisect_deps.snapshots.recognition import relock_command

_KNOWN_HEADER = re.compile(r"^[ \t]*\[(project|tool|tool\.[\w.-]+|build-system|dependency-groups)\]", re.MULTILINE)
_KNOWN_TABLES = ("project", "tool", "build-system", "dependency-groups")
_LOCK_NAMES = ("uv.lock", "poetry.lock", "pdm.lock", "pylock.toml")
_EXPORT_PLACES = ("*requirements*.txt", "constraints*.txt", "requirements/*.txt")


class PyprojectEditor(Editor):
    rank = 10
    usual_places: ClassVar[Mapping[str, int]] = {"pyproject.toml": 20}

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._toml = TomlEdits(self)
        self._writer = Writer(self, self._toml)
        # `build-system.requires` counts among the entries only where a pin is on the project's own build.
        builds = [found.record.consumer for found in our_pins(self) if found.record.for_builds]
        self.limits_own_build = bool(builds) and project_name(path.absolute().parent) in builds

    @classmethod
    def recognises(cls, path: Path, text: str) -> bool:
        return path.suffix == ".toml" or (bool(_KNOWN_HEADER.search(text)) and is_toml(text))

    @classmethod
    def possible_locks(cls, path: Path) -> list[Path]:
        compiled = super().possible_locks(path)
        if path.suffix != ".toml":  # a template or a copy, which no tool locks
            return compiled
        return [path.with_name(name) for name in _LOCK_NAMES] + compiled + _exports_of(path)

    def continue_from(self, other: EditedFile) -> None:
        super().continue_from(other)
        self.limits_own_build = isinstance(other, PyprojectEditor) and other.limits_own_build

    # Reading

    @property
    def project(self) -> Project:
        return Project(self.path, self._toml.parse())

    @property
    def tool(self) -> Tool | None:
        return self.project.tool

    @property
    def holds_build_constraints(self) -> bool:
        return self.tool is Tool.UV

    @property
    def names_build_tools(self) -> bool:
        return value_at(self._toml.parse(), sections.OWN_BUILD_TOOLS.keys) is not None

    @property
    def declares_dependencies(self) -> bool:
        return bool(self.entries() or self.project.runtime_files or self.project.members)

    @property
    def builds_a_package(self) -> bool:
        return self.project.is_package

    def entries(self) -> list[Entry]:
        return sorted((each.entry for each in self._declared()), key=lambda entry: entry.start)

    def check(self) -> None:
        super().check()
        foreign = [key for key in self._toml.parse() if key not in _KNOWN_TABLES]
        if foreign and self.path.name != "pyproject.toml":
            raise CannotEdit(f"{self.path}:1: `{foreign[0]}` has no place in a pyproject.toml, so this is not one")

    def includes(self) -> list[Path]:
        project = self.project
        paths = project.runtime_files + project.extra_files + project.members
        paths += [editor.path for editor in self._setup_editors()]
        if root := project.workspace_root:
            paths.append(root)
        return paths

    def publishes(self, arrival: Arrival) -> bool:
        if self._placing(arrival).is_published:
            return True
        return self.project.is_library and self._metadata_file_for(arrival) is not None

    def installs(self) -> list[Wanted]:
        """Return the plain install, and then one for each extra and each standard dependency group."""
        files = (str(self.path.absolute()),)
        installs = [Wanted(files=files)]
        for section in sections.sections_of(self._toml.parse()):
            if section.role is Role.EXTRA:
                installs.append(Wanted(files=files, extras=(section.keys[-1],)))
            elif section.keys[0] == "dependency-groups":
                installs.append(Wanted(files=files, groups=(section.keys[-1],)))
        return installs

    # Editing

    def home_for(self, arrival: Arrival) -> Path:
        if path := self._metadata_file_for(arrival):
            return path
        placing = self._placing(arrival)
        root = self.project.workspace_root
        # uv reads constraints only at the root.
        if root and placing.gaps() and not placing.is_published and not arrival.is_missing:
            return root
        return self.path

    def cover(self, pin: Pin, arrival: Arrival, *, held_elsewhere: bool = False) -> Made | None:
        self.check()
        gaps = self._placing(arrival).gaps(held_elsewhere=held_elsewhere, is_url=bool(pin.url))
        for gap in gaps:
            self._check_can_take(gap.section, pin)
        made = None
        for gap in gaps:
            made = self._writer.add(gap, pin, arrival.names) or made
        return made

    def add(self, pin: Pin, *, near: Sequence[str], for_builds: bool) -> Made | None:
        is_missing = not near and not for_builds
        return self.cover(pin, Arrival(pin.name, frozenset(near) - {pin.name}, for_builds, is_missing))

    def respell(self, entry: Entry, pin: Pin) -> str:
        declared = self._find(entry)
        if not pin.url or entry.requirement.url or not self._is_published(declared.section):
            return self._writer.respell(declared, pin)
        if self.tool is Tool.UV:  # `cover` has put the URL in the constraints
            return self.spelling(entry)
        raise refuse_url(self.place(entry.start), pin)

    def narrow(self, entry: Entry, pin: Pin) -> None:
        declared = self._find(entry)
        if not declared.section.is_table or entry.requirement.url:
            super().narrow(entry, pin)
            return
        constraint = poetry.narrowed(value_at(self._toml.parse(), declared.value_address), pin.specifier)
        self.splice(entry.start, entry.end, quoted(constraint, like=self.spelling(entry)))

    def remove(self, entry: Entry) -> None:
        self._writer.remove(self._find(entry))

    def comment_position(self, entry: Entry) -> int:
        return self._toml.comment_position(entry.start)

    def tidy(self, made: str | None) -> None:
        if made:
            arrays = [sections.UV_CONSTRAINTS, sections.UV_BUILD_CONSTRAINTS, sections.STANDARD_RUNTIME]
            self._toml.remove_new_array([section.keys for section in arrays])
        if made == Made.TABLE:
            self._toml.remove_new_table([sections.UV, sections.PDM_OVERRIDES.keys, sections.POETRY_RUNTIME.keys])

    def _declared(self) -> list[Declared]:
        if self.limits_own_build:
            return list(SectionReader(self).read(sections.OWN_BUILD_TOOLS))
        return list(SectionReader(self).read())

    def _find(self, entry: Entry) -> Declared:
        return next(each for each in self._declared() if each.entry.start == entry.start)

    def _placing(self, arrival: Arrival) -> Placing:
        return Placing(self.project, self._declared(), arrival, self.limits_own_build)

    def _is_published(self, section: Section) -> bool:
        return section.role in PUBLISHED and self.project.is_library

    def _check_can_take(self, section: Section, pin: Pin) -> None:
        if section == sections.OWN_BUILD_TOOLS:
            return
        if section == sections.STANDARD_RUNTIME and not self.project.has_static_dependencies:
            raise CannotEdit(f"{self.path}: it declares no dependencies; name another file with --pin-in")
        if section.role is Role.BUILD and self.tool is not Tool.UV:
            raise CannotEdit(f"{self.path}: only uv takes constraints on build tools from this file")
        if section.role in (Role.BUILD, Role.CONSTRAINT) and (root := self.project.workspace_root):
            raise CannotEdit(f"{self.path}: uv reads constraints only from the workspace's root, {root}")
        if pin.url and self._is_published(section):
            raise refuse_url(str(self.path), pin)

    def _setup_editors(self) -> list[Editor]:
        """Open the setup.cfg and setup.py that declare the dependencies in this file's place."""
        editors: list[Editor] = []
        for path in self.project.setup_files:
            if path.suffix == ".cfg":
                editors.append(SetupCfgEditor(path))
            else:
                editors.append(SetupPyEditor(path))
        return [editor for editor in editors if editor.declares_dependencies]

    def _metadata_file_for(self, arrival: Arrival) -> Path | None:
        """Return the file through which the package arrives, of those that the project's metadata is read from."""
        if arrival.for_builds:
            return None
        project = self.project
        for path in project.runtime_files:
            if arrival.is_missing or coverage.brings_in(entries_in(path), arrival):
                return path
        for editor in self._setup_editors():
            if editor.publishes(arrival):
                return editor.home_for(arrival)
        if self._placing(arrival).is_published:
            return None
        return next((path for path in project.extra_files if coverage.brings_in(entries_in(path), arrival)), None)


def _exports_of(pyproject: Path) -> list[Path]:
    """Return the named pylock files beside a project, and the requirements whose header says they come from it."""
    exports = set(pyproject.parent.glob("pylock.*.toml"))
    for place in _EXPORT_PLACES:
        for path in pyproject.parent.glob(place):
            command = relock_command(path) or ""
            if command.startswith("uv export") or pyproject.name in command.split():
                exports.add(path)
    return sorted(exports)


EDITOR = PyprojectEditor
