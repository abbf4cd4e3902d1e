"""Words such as `my-lib-1.0`, on one line or many, as pip prints them after "Successfully installed"."""

from __future__ import annotations

import re
from dataclasses import replace

from bisect_deps.model.packages import Package, parse_version
from bisect_deps.model.snapshots import Snapshot
from bisect_deps.snapshots.document import Document
from bisect_deps.snapshots.formats import Format
from bisect_deps.snapshots.pasted import (
    ListCollector,
    entries,
    first_entries,
    mostly,
)
from bisect_deps.snapshots.requirement_lines import NAME
from bisect_deps.snapshots.sources import is_archive
from bisect_deps.snapshots.syntax import Syntax
from bisect_deps.snapshots.target import Target

_HOLDS_A_VERSION = re.compile(r"-\d+\.\d")  # as zlib-1.3 does, in conda's zlib-1.3-0


def recognises(document: Document) -> bool:
    return mostly(first_entries(document), _is_dotted_releases)


def read(document: Document, target: Target) -> Snapshot:
    found = ListCollector(document)
    for line in entries(document):
        for word in _words(line.text):
            release = _release(word)
            if not release:
                raise replace(line, text=word).is_not("a name and a version, such as `my-lib-1.0`")
            found.add_row(release.name, release.version, line.place)
    return found.snapshot()


def _words(text: str) -> list[str]:
    return text.replace(",", " ").split()


def _is_dotted_releases(text: str) -> bool:
    """Whether a line is mostly releases. With no dot, `lib-2` may as well be the name of an unpinned requirement."""
    return mostly(_words(text), lambda word: "." in word and _release(word))


def _release(word: str) -> Package | None:
    name, _, version = word.removesuffix(".dist-info").rpartition("-")
    if not re.fullmatch(NAME, name) or _HOLDS_A_VERSION.search(name) or is_archive(word):
        return None
    if version[:1].isdigit() and parse_version(version):
        return Package(name, version)
    return None


FORMAT = Format(
    name="name-version lines", rank=88, syntax=Syntax.TEXT, recognises=recognises, read=read, yields_to_logs=True
)
