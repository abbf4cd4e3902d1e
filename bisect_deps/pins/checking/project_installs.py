"""The installs that a project stands for: the one that the trials mirror, and one for each extra and group."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from bisect_deps.index.resolving import Wanted
from bisect_deps.model.errors import BisectError
from bisect_deps.model.packages import normalise
from bisect_deps.pins.checking.compiling import Install
from bisect_deps.pins.checking.project import Project
from bisect_deps.snapshots import poetry_tables
from bisect_deps.snapshots.layout import listed
from bisect_deps.snapshots.target import Target

# The settings in `[tool.uv]` that say how to build, and those that have a say in versions.
_BUILD_SETTINGS = (
    "build-constraint-dependencies",
    "config-settings",
    "dependency-metadata",
    "extra-build-dependencies",
    "extra-build-variables",
)
_VERSION_SETTINGS = (
    "constraint-dependencies",
    "override-dependencies",
    "exclude-dependencies",
    "exclude-newer",
    "exclude-newer-package",
    "prerelease",
)


@dataclass(frozen=True)
class ProjectInstalls:
    project: Project
    preferred: Mapping[str, str]  # versions by name

    def installed(self, target: Target) -> list[Project]:
        """Return the projects that the target installs from this file. A member's own file stands for itself."""
        if self.project.workspace is not self.project:
            return [self.project]
        return self.project.chosen_members(target)

    def chosen(self, target: Target) -> Install:
        """Return what the project's tool installs, with the chosen extras and the default and chosen groups."""
        project, installed = self.project, self.installed(target)
        extras = sorted({extra for each in installed for extra in target.extras_among(each.extras)})
        if not target.chooses_members or project.has_poetry_metadata:
            return self._install(os.path.relpath(project.file), extras, _chosen_groups(project, target))
        owners = [project, *installed] if project.is_bare else installed
        groups = []
        for owner in owners:
            file = os.path.relpath(owner.pyproject, project.folder)
            groups += [f"{file}:{group}" for group in _chosen_groups(owner, target) if group in owner.standard_groups]
            root = os.path.relpath(owner.workspace.pyproject, project.folder)
            groups += [f"{root}:{group}" for group in target.groups_among(owner.inherited_groups(target))]
        install = self._install(os.path.relpath(project.file), extras, [])
        files = tuple(str(each.file) for each in installed)
        return replace(install, wanted=replace(install.wanted, files=files, extras=tuple(extras), groups=tuple(groups)))

    def each_part(self) -> list[Install]:
        """Return the base and each extra and group on its own, for every Python."""
        installs = self._base_and_extras("")
        installs += [self._install(f"the group `{group}`", [], [group]) for group in self.project.groups]
        return [replace(install, oldest_python=self.project.oldest_python) for install in installs]

    def published(self) -> list[Install]:
        """Return the base and each extra as the project's users get them: with none of its tool's constraints."""
        return [
            replace(
                install,
                wanted=replace(install.wanted, constraints=()),
                settings=self._uv_settings(_BUILD_SETTINGS),
                oldest_python=self.project.oldest_python,
            )
            for install in self._base_and_extras(" as published")
        ]

    def _base_and_extras(self, how: str) -> list[Install]:
        installs = [self._install(f"{os.path.relpath(self.project.file)}{how} for every Python", [], [])]
        return installs + [self._install(f"the extra `{extra}`{how}", [extra], []) for extra in self.project.extras]

    def _install(self, label: str, extras: Sequence[str], groups: Sequence[str]) -> Install:
        project = self.project
        installed = project.members if project.is_bare else [project]
        wanted = Wanted(
            files=tuple(str(each.file) for each in installed),
            lines=tuple(project.group_lines(groups, self.preferred)),
            extras=tuple(extras),
            groups=tuple(group for group in groups if group in project.standard_groups),
            indexes=project.indexes,
        )
        poetry = project.settings("poetry")
        declared = poetry_tables.requirements(poetry.get("dependencies", {}), project.folder, self.preferred)
        if project.has_poetry_metadata:
            wanted = self._without_building(wanted)
        elif project.file.name != "pyproject.toml":
            wanted = self._from_setup_file(wanted)
        else:
            constraints = [line for line in declared if " @ " not in line]  # Poetry's table only adds terms
            if project.metadata and project.package:  # a plugin that needs the project gets this very one
                constraints.append(project.package.requirement)
            wanted = replace(wanted, constraints=tuple(constraints))
        return Install(label, wanted, project.folder, self._settings())

    def _without_building(self, wanted: Wanted) -> Wanted:
        """Put lines in place of a file that uv could only read by building the project."""
        project = self.project
        lines = [*project.poetry_lines(wanted.extras, self.preferred), *wanted.lines]
        for group in wanted.groups:
            lines += listed(group, project.document.get("dependency-groups", {}))
        return Wanted(lines=tuple(lines), indexes=wanted.indexes)

    def _from_setup_file(self, wanted: Wanted) -> Wanted:
        """Take what the editor reads in a setup.py or setup.cfg, so that nothing has to be built."""
        editor = self.project.edits.open(self.project.file)
        try:
            base = editor.installs()[0]
        except BisectError:  # the requirements are computed
            return wanted
        if str(self.project.file) in base.files:
            return wanted
        chosen = [entry for entry in editor.entries() if entry.group and normalise(entry.group) in wanted.extras]
        lines = (*base.lines, *(str(entry.requirement) for entry in chosen), *wanted.lines)
        return replace(wanted, files=base.files, lines=lines, extras=())

    def _settings(self) -> dict[str, Any]:
        if self.project.tool == "poetry":
            return {}
        if self.project.tool != "pdm":
            return self._uv_settings((*_BUILD_SETTINGS, *_VERSION_SETTINGS))
        excludes = self.project.settings("pdm").get("resolution", {}).get("excludes", [])
        return {"override-dependencies": self.project.pdm_overrides, "exclude-dependencies": excludes}

    def _uv_settings(self, keys: Sequence[str]) -> dict[str, Any]:
        settings = self.project.workspace.settings("uv")
        return {key: settings[key] for key in keys if key in settings}


def _chosen_groups(project: Project, target: Target) -> list[str]:
    return sorted({*project.default_groups, *target.groups_among(project.groups)})
