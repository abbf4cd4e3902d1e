"""Finds the commit that a release was made from."""

from __future__ import annotations

import re
from collections.abc import Iterable
from urllib.parse import unquote

from packaging.version import Version

from bisect_deps.commits.clones import Clone
from bisect_deps.model.packages import Package, parse_version

# In "my-lib2-v1.2", the version may start after any "-", or after the "v".
_START_OF_VERSION = re.compile(r"(?<![\d.])\d")
_WORDS_FOR_A_RELEASE = re.compile(r"(releases?|rel|version|ver|tags?|r)?v?$")
_REVISION_IN_URL = re.compile(r"git\+(?P<repository>\w+://[^/]*/[^#]*)@(?P<revision>[^#@]+)")
_SUBDIRECTORY_IN_URL = re.compile(r"[#&]subdirectory=([^&]+)")
_COMMIT_IN_VERSION = re.compile(r"\+(.*\.)?g(it)?(?P<revision>[0-9a-f]{7,40})\b")  # as in 2.0.dev3+g1a2b3c4


def repository_of(package: Package) -> str | None:
    """Return the repository of a package that is installed straight from git, with its folder there."""
    named = _REVISION_IN_URL.match(package.url or "")
    if not named:
        return None
    if folder := _SUBDIRECTORY_IN_URL.search(named.string):
        return f"{named['repository']}#subdirectory={unquote(folder[1])}"
    return named["repository"]


def revision_of(package: Package, clone: Clone) -> str | None:
    """Return the release's tag, or else the commit that its URL or its version names."""
    if named := _REVISION_IN_URL.match(package.url or "") or _COMMIT_IN_VERSION.search(package.version):
        return named["revision"] if clone.commit_named(named["revision"]) else None
    if not package.parsed_version:
        return None
    return tag_of(package.name, package.parsed_version, clone.tags())


def tag_of(name: str, version: Version, tags: Iterable[str]) -> str | None:
    """Return the tag of this release, such as 1.2, v1.2.0, lib-v1.2, lib/1.2 or rel_1_2.

    One repository may hold several packages. So a tag that names this package beats one that names none, and one
    that names another does not count.
    """
    public = Version(version.public)
    labelled = sorted({(label, tag) for tag in tags for label, found in _readings(tag) if found == public})
    own_name = _letters_of(name)
    named = [tag for label, tag in labelled if label == own_name]
    unnamed = [tag for label, tag in labelled if not label]
    # As `core-1.2` for lib-core, or `python-v1.2` for lib in a repository of several languages.
    partly_named = [tag for label, tag in labelled if _is_short_for(label, own_name)]
    if len(partly_named) > 1:
        partly_named = []
    return next(iter([*named, *unnamed, *partly_named]), None)


def _readings(tag: str) -> Iterable[tuple[str, Version | None]]:
    """Yield each way to split a tag into the package that it names, if any, and a version."""
    for digit in _START_OF_VERSION.finditer(tag):
        before, rest = tag[: digit.start()], tag[digit.start() :]
        words = re.split(r"[^a-z0-9]+", before.lower())
        label = "".join(word for word in words if not _WORDS_FOR_A_RELEASE.fullmatch(word))
        yield label, parse_version(rest.removesuffix("-final").removesuffix("-release"))
        yield label, parse_version(re.sub(r"(?<=\d)[_-](?=\d)", ".", rest))


def _is_short_for(label: str, name: str) -> bool:
    without_language = re.sub(r"^py(thon)?|py(thon)?$", "", label)
    return bool(label) and (name.endswith(label) or without_language in ("", name))


def _letters_of(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", name)
