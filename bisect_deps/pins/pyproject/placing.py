"""Decides which sections of a pyproject.toml need a new entry, so that a pin holds however the package arrives."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from bisect_deps.pins import coverage
from bisect_deps.pins.editor import Arrival, Entry
from bisect_deps.pins.pyproject import sections
from bisect_deps.pins.pyproject.project import Project, Tool
from bisect_deps.pins.pyproject.sections import Declared, Role, Section

PUBLISHED = (Role.RUNTIME, Role.EXTRA)
_INSTALLING = (*PUBLISHED, Role.GROUP)


@dataclass(frozen=True)
class Gap:
    """A section that needs an entry."""

    section: Section
    ways: Sequence[Entry] = ()  # its entries that bring the package in


@dataclass(frozen=True)
class Placing:
    project: Project
    declared: Sequence[Declared]
    arrival: Arrival
    limits_own_build: bool = False

    @property
    def is_published(self) -> bool:
        """Whether the package arrives through this file's own entries, for the users of a library."""
        if self.arrival.for_builds or not self.project.is_library:
            return False
        if self.arrival.is_missing:
            return self.project.has_static_dependencies or bool(self._entries(Role.RUNTIME))
        return coverage.brings_in(self._entries(*PUBLISHED), self.arrival)

    def gaps(self, *, held_elsewhere: bool = False, is_url: bool = False) -> list[Gap]:
        name = self.arrival.name
        if self.arrival.builds_project and self.limits_own_build:
            return self._unless_named(sections.OWN_BUILD_TOOLS)
        if self.arrival.for_builds:
            return self._unless_named(sections.UV_BUILD_CONSTRAINTS)
        if self.arrival.is_missing:  # a constraint installs nothing
            return self._unless_named(self._runtime)
        if is_url and self.is_published and self.project.tool is Tool.UV:
            return self._unless_named(sections.UV_CONSTRAINTS)
        if coverage.always_names([each for each in self._entries(Role.RUNTIME) if not each.group], name):
            return []

        gaps = self._open_sections()
        published = [gap for gap in gaps if self.is_published and gap.section.role in PUBLISHED]
        private = [gap for gap in gaps if gap not in published]
        if held_elsewhere or coverage.always_names(self._entries(Role.CONSTRAINT), name):
            return published
        is_named = any(entry.name == name for entry in self._entries(*_INSTALLING, Role.CONSTRAINT))
        # The ways in are not all in this file, or are not known.
        has_other_ways = (not gaps and not is_named) or (bool(self.project.members) and not published)
        if not private and not has_other_ways:
            return published
        if self.project.tool is Tool.UV and not self.project.workspace_root:
            return [*published, Gap(sections.UV_CONSTRAINTS)]
        # An override replaces what the project itself asks for.
        if self.project.tool is Tool.PDM and not is_named and not published:
            return [Gap(sections.PDM_OVERRIDES)]
        return gaps or [Gap(self._runtime)]

    @property
    def _runtime(self) -> Section:
        document = self.project.document
        if sections.POETRY_RUNTIME in sections.sections_of(document) and self.project.tool is Tool.POETRY:
            return sections.POETRY_RUNTIME
        return sections.STANDARD_RUNTIME

    def _open_sections(self) -> list[Gap]:
        """Return the sections that bring the package in unchecked. An entry for every install covers all others."""
        gaps = []
        for section in sections.sections_of(self.project.document):
            entries = self._entries_in(section)
            ways = coverage.open_ways(entries, self.arrival)
            has_its_key = section.is_table and any(entry.name == self.arrival.name for entry in entries)
            if section.role not in _INSTALLING or not ways or has_its_key:
                continue
            gaps.append(Gap(section, ways))
            if section.role is Role.RUNTIME and not coverage.shared_marker(ways) and not are_optional(ways):
                break
        return gaps

    def _unless_named(self, section: Section) -> list[Gap]:
        if coverage.always_names(self._entries_in(section), self.arrival.name):
            return []
        return [Gap(section)]

    def _entries_in(self, section: Section) -> list[Entry]:
        """Return a section's entries. One for the project itself, as in `all = ["mine[a,b]"]`, is no way in."""
        entries = [each.entry for each in self.declared if each.section == section]
        return [entry for entry in entries if entry.name != self.project.name]

    def _entries(self, *roles: Role) -> list[Entry]:
        entries = [each.entry for each in self.declared if each.section.role in roles]
        return [entry for entry in entries if entry.name != self.project.name]


def are_optional(entries: Sequence[Entry]) -> bool:
    """Say whether these entries of the runtime section are all for extras, as Poetry's may be."""
    return bool(entries) and all(entry.group for entry in entries)
