"""Infers how a project spells its tags, from a release's files. The repository is never asked."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from urllib.parse import unquote, urlsplit

from packaging.version import Version

from bisect_deps.evidence.changelogs.sections import Section
from bisect_deps.model.packages import normalise, parse_version

_MOST_RELEASES_SINCE = 15  # a linked tag, for it to show how the project tags now
_FIRST_YEAR = 2000

_TAG = re.compile(r"(?P<prefix>(?:[A-Za-z][\w/-]*?[-_/])?[vV]?)(?P<version>\d+(?:(?P<dot>[._])\d+)+\w*)")
_PAGE_OF_A_TAG = (
    r"/(?:-/)?(?:compare|releases/tag|tags|tree|blob|src/tag|archive(?:/refs/tags)?|tarball)/([\w.%-]{1,99})"
)
_ARCHIVE_SUFFIX = re.compile(r"\.(?:tar\.gz|zip)$")

_SETTINGS_FILE = re.compile(
    r"pyproject\.toml|setup\.cfg|\.?(?:bumpversion|tbump|cz)\.(?:cfg|toml)|\.git_archival\.txt"
    r"|\.github/workflows/[^/]*(?:release|publish|deploy|wheel|build|ci|main)[^/]*\.ya?ml"
)
_PREFIX = r"(?P<prefix>(?:[A-Za-z][\w/-]{0,40})?)"
# Each gives what stands before the version. The surest come first.
_SETTINGS = (
    re.compile(rf"^describe-name: {_PREFIX}(?<![\d.])\d+\.\d", re.M),  # git's own archive
    re.compile(rf"^tag[-_](?:name|template|format) *= *['\"]?{_PREFIX}(?:\$?\{{\w*version\}}|\$version)", re.M),
    re.compile(rf"^(?:versioneer\.)?tag_prefix *= *['\"]?{_PREFIX}['\"]? *$", re.M),
    re.compile(rf"--match['\", =]+{_PREFIX}(?:\*|\[0-9)"),  # a `git describe` that finds the version
    re.compile(rf"^ +tags:[\s\[-]+['\"]?{_PREFIX}(?:(?<=[\w-])\*|\[0-9|\*\.\*)", re.M),  # a workflow that publishes
)
_BUMPVERSION_TAGS = re.compile(r"^current_version *=.*\n(?:.+\n){0,12}?tag *= *true", re.M | re.I)  # as v1.2, unasked


@dataclass(frozen=True)
class Spelling:
    prefix: str
    separator: str = "."
    is_padded: bool = False  # 2025.04.06, where the index says 2025.4.6

    def tag(self, version: Version) -> str:
        text = version.public
        if self.is_padded:
            text = re.sub(r"(?<=\.)(\d)\b", r"0\1", text)
        return self.prefix + text.replace(".", self.separator)


@dataclass(frozen=True)
class Published:
    """What a release shows of its project."""

    package: str
    version: Version
    repository: str
    texts: Mapping[str, str]  # by path
    sections: Sequence[Section]


def holds_settings(path: str) -> bool:
    """Whether this file of an sdist may say how releases are tagged."""
    return bool(_SETTINGS_FILE.fullmatch(path))


def linked_spelling(release: Published) -> Spelling | None:
    """Return the spelling of the newest tag that the texts link to. An old series' tags may be spelt otherwise."""
    linked = [(version, spelling) for version, spelling in _linked_tags(release) if version <= release.version]
    if not linked:
        return None
    version, spelling = max(linked, key=lambda pair: pair[0])
    newer_releases = {section.version for section in release.sections if section.version > version}
    if len(newer_releases) > _MOST_RELEASES_SINCE:
        return None
    return spelling


def likeliest_spelling(release: Published) -> Spelling:
    """Go by links to tags, or else by the release tools' settings, or else by the changelog's headings."""
    if linked := linked_spelling(release):
        return linked
    prefix = _prefix_in_settings(release)
    if prefix is None:
        prefix = _guessed_prefix(release)
    return Spelling(prefix, is_padded=_is_padded(release))


def _linked_tags(release: Published) -> Iterator[tuple[Version, Spelling]]:
    link = re.compile(re.escape(urlsplit(release.repository).path) + _PAGE_OF_A_TAG, re.IGNORECASE)
    for text in release.texts.values():
        for tags in link.findall(text):
            for tag in re.split(r"\.{2,3}", _ARCHIVE_SUFFIX.sub("", unquote(tags).rstrip("."))):
                match = _TAG.fullmatch(tag)
                if match and (version := parse_version(match["version"].replace("_", "."))):
                    is_padded = bool(re.search(r"[._]0\d", match["version"])) or _is_padded(release)
                    yield version, Spelling(match["prefix"], match["dot"], is_padded)


def _prefix_in_settings(release: Published) -> str | None:
    texts = [text for path, text in release.texts.items() if holds_settings(path)]
    for pattern in _SETTINGS:
        for text in texts:
            if match := pattern.search(text):
                return match["prefix"]
    if any(map(_BUMPVERSION_TAGS.search, texts)):
        return "v"
    return None


def _guessed_prefix(release: Published) -> str:
    if _shares_its_repository(release):
        return f"{release.package}-v"
    headed = [section for section in release.sections if section.version == release.version]
    if headed and not any(section.spelt.startswith("v") for section in headed):
        return ""
    if _is_padded(release):  # a date
        return ""
    return "v"


def _shares_its_repository(release: Published) -> bool:
    """Whether the metadata points at a folder in a repository that has another name."""
    path = urlsplit(release.repository).path
    if normalise(path.rpartition("/")[2]) == release.package:
        return False
    folder = re.compile(rf"^(?:Project-URL|Home-page):.*{re.escape(path)}/(?:-/)?tree/[^/\s]+/\w", re.MULTILINE)
    return any(map(folder.search, release.texts.values()))


def _is_padded(release: Published) -> bool:
    """Whether the version is a date, with a month or a day that the project writes with a leading zero."""
    padded = Spelling("", is_padded=True).tag(release.version)
    if release.version.major < _FIRST_YEAR or padded == release.version.public:
        return False
    return any(padded in text for text in release.texts.values())
