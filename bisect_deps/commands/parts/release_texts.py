"""Reads a release's own account of itself. Its sdist is fetched only for what its wheel does not tell."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from packaging.version import Version

from bisect_deps.commands.parts.project_urls import urls_in
from bisect_deps.evidence.changelogs.matching import Failure, matching_entry, whole_if_short
from bisect_deps.evidence.changelogs.sections import Section, may_be_about, sections_in
from bisect_deps.evidence.changelogs.tags import Published, holds_settings, likeliest_spelling, linked_spelling
from bisect_deps.index.releases import Releases
from bisect_deps.installs.contents import Contents
from bisect_deps.installs.source_archives import MOST_BYTES_OF_A_TEXT, texts_in_sdist
from bisect_deps.model.explanations import ChangelogEntry
from bisect_deps.model.packages import Package
from bisect_deps.model.repositories import compare_url, repository_in
from bisect_deps.textfile import decode

_MOST_FILES_OF_A_WHEEL = 20


@dataclass(frozen=True)
class ReleaseTexts:
    """The texts of the newer of two releases."""

    package: Package
    contents: Contents
    older: Version
    newer: Version
    releases: Releases

    def changelog_entry(self, failure: Failure) -> ChangelogEntry | None:
        in_wheel = self._in_range(self._wheel)
        if entry := matching_entry(in_wheel, failure):
            return entry
        in_sdist = self._in_range(self._sdist)
        return matching_entry(in_sdist, failure) or whole_if_short([*in_wheel, *in_sdist])

    def comparison(self) -> str | None:
        """Return the link that compares the two releases' tags, as far as their spelling can be inferred."""
        repository = repository_in(urls_in(self.contents))
        if not repository or not compare_url(repository, "old", "new"):
            return None
        spelling = linked_spelling(self._published(repository, self._wheel))
        if not spelling:
            spelling = likeliest_spelling(self._published(repository, {**self._wheel, **self._sdist}))
        return compare_url(repository, spelling.tag(self.older), spelling.tag(self.newer))

    def _published(self, repository: str, texts: Mapping[str, str]) -> Published:
        with_code = dict(texts)
        for module in self.contents.main_modules[:1]:  # its `__version__` may be spelt as the tag is
            path = self.contents.modules[module]
            with_code[path] = self._read(path)
        return Published(self.package.name, self.newer, repository, with_code, self._sections(texts))

    def _in_range(self, texts: Mapping[str, str]) -> list[Section]:
        return [section for section in self._sections(texts) if self.older < section.version <= self.newer]

    def _sections(self, texts: Mapping[str, str]) -> list[Section]:
        prose = {path: text for path, text in texts.items() if not holds_settings(path)}
        return [section for path, text in prose.items() for section in sections_in(path, text, self.package.name)]

    @cached_property
    def _wheel(self) -> dict[str, str]:
        """Its changelogs, and its metadata with the long description."""
        paths = [path for path in self.contents.files if self._is_changelog(path)][:_MOST_FILES_OF_A_WHEEL]
        paths.append(f"{self.contents.metadata_folder}/METADATA")
        return {path: self._read(path) for path in paths}

    @cached_property
    def _sdist(self) -> dict[str, str]:
        return texts_in_sdist(
            self.package, self.releases, lambda path: holds_settings(path) or self._is_changelog(path)
        )

    def _is_changelog(self, path: str) -> bool:
        return not path.startswith(("..", "/")) and may_be_about(path, self.older, self.newer)

    def _read(self, path: str) -> str:
        return decode(self.contents.read(path, MOST_BYTES_OF_A_TEXT) or b"")
