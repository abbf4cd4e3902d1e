"""Rows of a name and a version with no header, such as the lower part of `pip list`."""

from __future__ import annotations

import re

from bisect_deps.model.packages import Package
from bisect_deps.model.snapshots import Snapshot
from bisect_deps.snapshots.document import Document
from bisect_deps.snapshots.formats import Format
from bisect_deps.snapshots.logs.mentions import VERSION
from bisect_deps.snapshots.pasted import (
    ListCollector,
    entries,
    first_entries,
    mostly,
)
from bisect_deps.snapshots.requirement_lines import NAME
from bisect_deps.snapshots.syntax import Syntax
from bisect_deps.snapshots.target import Target

_ROW = re.compile(
    rf"""
    (?P<name>{NAME}) \s+
    (?: (?P<version>{VERSION}) (?: \s+ (?P<folder> (?:/|[A-Za-z]:\\) .* ) )?
      | \( (?P<in_brackets>{VERSION}) \)  # as pip printed it before version 10
    )
    """,
    re.VERBOSE,
)


def recognises(document: Document) -> bool:
    texts = first_entries(document)
    # Whole numbers alone would make a list of `step 1` and `step 2`.
    dotted = any("." in text for text in texts if _ROW.fullmatch(text))
    return dotted and mostly(texts, _ROW.fullmatch)


def read(document: Document, target: Target) -> Snapshot:
    found = ListCollector(document)
    for line in entries(document):
        row = _ROW.fullmatch(line.text)
        if not row:
            raise line.is_not("a name and a version, such as `lib 1.0`")
        if row["folder"]:
            url = document.local_url(row["folder"])
            found.add(Package(row["name"], row["version"], url=url, editable=True), line.place)
        else:
            found.add_row(row["name"], row["version"] or row["in_brackets"], line.place)
    return found.snapshot()


FORMAT = Format(
    name="rows with no header", rank=87, syntax=Syntax.TEXT, recognises=recognises, read=read, yields_to_logs=True
)
