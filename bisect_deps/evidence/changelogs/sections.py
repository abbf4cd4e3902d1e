"""Finds the parts of a changelog that are about some releases, be it Markdown, reST or plain text."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from packaging.version import Version

from bisect_deps.model.packages import parse_version

VERSION = r"\d{1,9}(?:\.\d{1,9}){1,5}(?:[-.]?(?:a|b|rc|alpha|beta|dev|post)\.?\d{0,9})?"
RULE = re.compile(r"([-=~^*+#_\"'`.])\1{2,}\s*")  # under or over a heading
_LONGEST_HEADING = 200

_CHANGELOG_WORD = r"change[-_]?logs?|changes|history|news|what'?s[-_]?new|release[-_]?notes?|releases?"
_CHANGELOG_NAME = re.compile(rf"(?:.*[-_])?(?:{_CHANGELOG_WORD})(?:[-_.].*)?")
_TEXT_FILE = re.compile(r"[^.]+|.+\.(?:md|markdown|rst|txt)")
_FOREIGN_FOLDER = re.compile(r"_?vendor.*|third[-_]?party|extern(?:al)?|subprojects|node_modules|tests?|examples?")
_MOST_FOLDERS = 3

_HEADING_WITH_VERSION = re.compile(rf"(?P<before>.*?)(?<![\w.])(?P<spelt>v?{VERSION})(?!\w|\.\w)(?P<after>.*)", re.I)
_WORDS_BEFORE_A_VERSION = frozenset(
    {"version", "release", "released", "notes", "changes", "changelog", "news", "what", "s", "new", "in", "for"}
)
# All that follows the version in a heading that nothing else marks: a date, or a remark in brackets.
_ONLY_A_DATE = re.compile(r"[\W_]*(?:\(.*\)|(?:\w+,? ){0,4}\d{4}[-/.\d]*)?[\W_]*")
_KIND_OF_CHANGE = re.compile(r"add|fix|change|remov|deprecat|feature|break|improv|security|new|incompat|highl", re.I)


@dataclass
class Section:
    file: str
    version: Version
    spelt: str  # as its heading has the version
    lines: list[str] = field(default_factory=list)  # without the heading


def may_be_about(path: str, after: Version, up_to: Version) -> bool:
    """Tell by its path whether a file may be the project's changelog, or the notes of a release in this range."""
    *folders, name = path.lower().split("/")
    if len(folders) > _MOST_FOLDERS or any(map(_FOREIGN_FOLDER.fullmatch, folders)) or not _TEXT_FILE.fullmatch(name):
        return False
    if not any(map(_CHANGELOG_NAME.fullmatch, [name, *folders[-1:]])):
        return False
    own = _version_in_name(path)
    if own is None:
        return True
    is_of_the_series = up_to.release[: len(own.release)] == own.release  # 2.1.rst may tell of 2.1.3 too
    return after < own <= up_to or is_of_the_series


def sections_in(path: str, text: str, package: str) -> list[Section]:
    """Cut a text at each release's heading. What belongs to no release is left out."""
    if path.endswith("/METADATA"):
        text = text.partition("\n\n")[2]  # the long description
    sections = []
    current = None
    if own := _version_in_name(path):
        current = Section(path, own, str(own))
        sections.append(current)
    level = None  # of the current section's heading
    for line, line_level in _lines_with_levels(text):
        spelt = _release_named_by(line, package, is_heading=line_level is not None)
        version = parse_version(spelt)
        if spelt and version and not (own and version < own):  # a release's notes may speak of an older one
            current, level = Section(path, version, spelt), line_level
            sections.append(current)
        elif level and line_level == level and not own and not _KIND_OF_CHANGE.search(line):
            current = None  # a README goes on with another topic
        elif current:
            current.lines.append(line)
    return sections


def _version_in_name(path: str) -> Version | None:
    match = re.search(VERSION, path.rpartition("/")[2])
    return parse_version(match[0]) if match else None


def _lines_with_levels(text: str) -> Iterator[tuple[str, str | None]]:
    """Yield each line, with the mark of its level if it is a heading."""
    lines = text.split("\n")
    for line, following in zip(lines, [*lines[1:], ""], strict=True):
        if hashes := re.match(r"#+(?= )", line):
            yield line, hashes[0]
        elif line.strip() and RULE.fullmatch(following) and not following.startswith("`"):
            yield line, following[0]
        else:
            yield line, None


def _release_named_by(line: str, package: str, *, is_heading: bool) -> str | None:
    """Return the version as it is spelt, if this line opens a release's section."""
    if len(line) > _LONGEST_HEADING:
        return None
    is_field = line.lstrip().startswith(":version:")  # of Sphinx's changelog directive
    if line.startswith((" ", "\t")) and not is_heading and not is_field:
        return None
    match = _HEADING_WITH_VERSION.match(line)
    if not match:
        return None
    words = set(re.findall("[a-z]+", match["before"].lower()))
    if not words <= _WORDS_BEFORE_A_VERSION | set(re.findall("[a-z]+", package)):
        return None
    if is_heading or _ONLY_A_DATE.fullmatch(match["after"]):
        return match["spelt"]
    return None
