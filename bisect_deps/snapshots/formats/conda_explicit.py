"""`conda list --explicit`: the URLs of conda packages. conda-lock adds those of pip in comments."""

from __future__ import annotations

import re

from bisect_deps.model.packages import Package
from bisect_deps.model.snapshots import Snapshot
from bisect_deps.snapshots.conda_rows import add_conda_row, row_in_url
from bisect_deps.snapshots.document import Document
from bisect_deps.snapshots.formats import Format
from bisect_deps.snapshots.logs.mentions import release_in
from bisect_deps.snapshots.pasted import (
    ListCollector,
    all_lines,
    entries,
    first_entries,
    mostly,
)
from bisect_deps.snapshots.sources import package_at
from bisect_deps.snapshots.syntax import Syntax
from bisect_deps.snapshots.target import Target

_MARK = "@EXPLICIT"
_PIP_COMMENT = re.compile(r"# pip (?P<name>\S+) @ (?P<url>\S+)")


def recognises(document: Document) -> bool:
    texts = first_entries(document)
    return _MARK in texts or mostly(texts, lambda text: ".conda" in text and row_in_url(text))


def read(document: Document, target: Target) -> Snapshot:
    found = ListCollector(document)
    for line in entries(document):
        if row := row_in_url(line.text):
            add_conda_row(found, row, line.place)
        elif line.text != _MARK:
            # The line is not quoted, since a channel's URL may hold a token.
            raise line.place.error("not the URL of a conda package, which ends in name-version-build.conda or .tar.bz2")
    for line in all_lines(document):
        if pip := _PIP_COMMENT.fullmatch(line.text):
            _add_pip_package(found, pip["name"], pip["url"])
    if not found.packages:
        found.mark_partial("an explicit export does not show what pip installed")
    return found.snapshot()


def _add_pip_package(found: ListCollector, name: str, url: str) -> None:
    if release := release_in(url):
        found.add_locked(Package(name, release.version), [url])
    else:
        found.add(package_at(url, found.document, name=name))


FORMAT = Format(
    name="explicit conda export", rank=83, syntax=Syntax.TEXT, recognises=recognises, read=read, yields_to_logs=True
)
