"""`conda list` and `micromamba list`, as columns or with `--export`."""

from __future__ import annotations

import re

from bisect_deps.model.snapshots import Snapshot
from bisect_deps.snapshots.conda_rows import CondaRow, add_conda_row, row_in_columns
from bisect_deps.snapshots.document import Document
from bisect_deps.snapshots.formats import Format
from bisect_deps.snapshots.pasted import (
    ListCollector,
    entries,
    first_entries,
    mostly,
)
from bisect_deps.snapshots.syntax import HEAD, Syntax
from bisect_deps.snapshots.target import Target

_HEADER = re.compile(r"List of packages in environment|Name\s+Version\s+Build\b")
_COMMENTED_HEADER = re.compile(r"^[ \t]*# (?:packages in environment at|Name\s+Version\s+Build)", re.MULTILINE)
_EXPORTED = re.compile(r"(?:[^\s=]*::)?(?P<name>\w[\w.+-]*)=(?P<version>[^\s=]+)=(?P<build>[^\s=]+)")
_USUAL_BUILD = re.compile(r"<pip>|\w[\w.]*_\d+(?:_\w+)?|h[0-9a-f]{7}\w*")  # pypi_0, py311h06a4308_0, h5f976f7_2_cpython
_LONGEST_BUILD = 100


def recognises(document: Document) -> bool:
    texts = first_entries(document)
    rows = [text for text in texts if not _HEADER.match(text)]
    if len(rows) < len(texts) or _COMMENTED_HEADER.search(document.text[:HEAD]):
        return any(_row(text) for text in rows)
    return mostly(rows, _has_a_usual_build)


def read(document: Document, target: Target) -> Snapshot:
    found = ListCollector(document)
    for line in entries(document):
        if row := _row(line.text):
            add_conda_row(found, row, line.place)
        elif not _HEADER.match(line.text):
            raise line.is_not("a row of `conda list`: a name, a version and a build")
    return found.snapshot()


def _row(text: str) -> CondaRow | None:
    if exported := _EXPORTED.fullmatch(text):
        return CondaRow(**exported.groupdict())
    return row_in_columns(text)


def _has_a_usual_build(text: str) -> bool:
    """Whether a row is conda's even with no header. In other lists the third word is a folder or a description."""
    row = _row(text)
    if not row:
        return False
    return bool(_EXPORTED.fullmatch(text) or _USUAL_BUILD.fullmatch(row.build[:_LONGEST_BUILD]))


FORMAT = Format(name="conda list", rank=84, syntax=Syntax.TEXT, recognises=recognises, read=read, yields_to_logs=True)
