"""The JSON of `pip inspect`."""

from __future__ import annotations

from bisect_deps.model.packages import Package
from bisect_deps.model.snapshots import Snapshot
from bisect_deps.snapshots.collector import Collector
from bisect_deps.snapshots.document import Document
from bisect_deps.snapshots.formats import Format
from bisect_deps.snapshots.sources import with_direct_url
from bisect_deps.snapshots.syntax import Syntax
from bisect_deps.snapshots.target import Target


def recognises(document: Document) -> bool:
    return isinstance(document.json, dict) and {"installed", "pip_version"} <= document.json.keys()


def read(document: Document, target: Target) -> Snapshot:
    report = document.json
    if str(report.get("version")) not in ("0", "1"):
        raise document.error(
            f"`pip inspect` version {report.get('version')} is not supported; give `pip freeze --all` output instead",
            near='"version"',
        )
    found = Collector(document)
    for number, installed in enumerate(report["installed"], 1):
        metadata = installed["metadata"]
        if not metadata.get("name"):
            raise document.error(f"entry {number} of `installed` has no name", near='"installed"')
        if not metadata.get("version"):
            raise document.error(f"{metadata['name']} has no version", near=f'"name": "{metadata["name"]}"')
        found.add(with_direct_url(Package(metadata["name"], metadata["version"]), installed.get("direct_url", {})))
    if python := report.get("environment", {}).get("python_full_version"):
        found.facts["Python"] = str(python)
    return found.snapshot()


FORMAT = Format(name="pip inspect", rank=55, syntax=Syntax.JSON, recognises=recognises, read=read)
