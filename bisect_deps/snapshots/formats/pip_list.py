"""`pip list` and `uv pip list`, as columns."""

from __future__ import annotations

import re

from bisect_deps.model.packages import Package
from bisect_deps.model.snapshots import Snapshot
from bisect_deps.snapshots.collector import Collector, Place
from bisect_deps.snapshots.document import Document
from bisect_deps.snapshots.formats import Format
from bisect_deps.snapshots.requirement_lines import logical_lines
from bisect_deps.snapshots.syntax import Syntax, is_notice, opening_line
from bisect_deps.snapshots.target import Target

HEADER = re.compile(r"Package\s+Version\b")
_ROW = re.compile(r"(?P<name>\S+)\s*(?P<version>\S*)(?P<other_columns>.*)")
_ABSOLUTE_PATH = re.compile(r"(/|[A-Za-z]:\\).*")
_LONGEST_PREAMBLE = 100_000  # of notices, before the header


def recognises(document: Document) -> bool:
    return bool(HEADER.match(opening_line(document.uncoloured.text[:_LONGEST_PREAMBLE])))


def read(document: Document, target: Target) -> Snapshot:
    document = document.uncoloured
    found = Collector(document)
    shows_editables = False
    for line in logical_lines(document.text):
        is_rule = not line.text.strip("- \t")
        if HEADER.match(line.text):
            shows_editables = "Editable project location" in line.text
        elif not is_rule and not is_notice(line.text):
            found.add(_package(line.text, document, shows_editables=shows_editables), Place(document, line.number))
    return found.snapshot()


def _package(row: str, document: Document, *, shows_editables: bool) -> Package:
    name, version, other_columns = _ROW.findall(row)[0]
    location = _ABSOLUTE_PATH.search(other_columns)
    if shows_editables and location:
        return Package(name, version, url=document.local_url(location[0]), editable=True)
    return Package(name, version)


FORMAT = Format(name="pip list", rank=80, syntax=Syntax.TEXT, recognises=recognises, read=read)
