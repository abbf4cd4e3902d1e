"""`pip list --format json`, and the same from uv."""

from __future__ import annotations

from bisect_deps.model.packages import Package
from bisect_deps.model.snapshots import Snapshot
from bisect_deps.snapshots.collector import Collector
from bisect_deps.snapshots.document import Document
from bisect_deps.snapshots.formats import Format
from bisect_deps.snapshots.syntax import Syntax
from bisect_deps.snapshots.target import Target


def recognises(document: Document) -> bool:
    return isinstance(document.json, list)


def read(document: Document, target: Target) -> Snapshot:
    found = Collector(document)
    for row in document.json:
        name, version = row["name"], row["version"]
        if location := row.get("editable_project_location"):
            found.add(Package(name, version, url=document.local_url(location), editable=True))
        else:
            found.add(Package(name, version))
    return found.snapshot()


FORMAT = Format(name="pip list as JSON", rank=50, syntax=Syntax.JSON, recognises=recognises, read=read)
