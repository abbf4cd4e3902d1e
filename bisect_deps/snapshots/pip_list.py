"""`pip list` and `uv pip list`, as columns or JSON."""

from __future__ import annotations

import re
from typing import Any

from bisect_deps.model.packages import Package, Snapshot
from bisect_deps.snapshots.reading import Collector, Document
from bisect_deps.snapshots.requirements import NOTICE, logical_lines

HEADER = re.compile(r"Package\s+Version\b")


def looks_like(text: str) -> bool:
    return bool(HEADER.match(next((line for _, line in logical_lines(text[:100_000]) if not NOTICE.match(line)), "")))


def _package(name: str, version: str, location: str | None, document: Document) -> Package:
    return Package(name, version, url=document.local_url(location) if location else None, editable=bool(location))


def read_columns(document: Document) -> Snapshot:
    found, editable = Collector(document), False
    for number, line in logical_lines(document.text):
        if HEADER.match(line):
            editable = "Editable project location" in line
        elif not NOTICE.match(line) and line.strip("- \t"):
            name, version, rest = [*line.split(None, 2), "", ""][:3]
            location = re.search(r"(/|[A-Za-z]:\\).*", rest) if editable else None
            found.add(_package(name, version, location[0] if location else None, document), number)
    return found.snapshot()


def read_json(rows: list[Any], document: Document) -> Snapshot:
    found = Collector(document)
    for row in rows:
        found.add(_package(row["name"], row["version"], row.get("editable_project_location"), document))
    return found.snapshot()
