"""Pipfile.lock."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import Any

from bisect_deps.model.packages import Package, Snapshot, normalise
from bisect_deps.snapshots.reading import Collector, Document, Target, git_url, index_named
from bisect_deps.snapshots.requirements import located


def read(data: dict[str, Any], document: Document, target: Target) -> Snapshot:
    meta, found = data["_meta"], Collector(document)
    if str(meta.get("pipfile-spec", 6)) != "6":
        raise document.error(f"pipfile-spec {meta['pipfile-spec']} is not supported (6 is)", near="pipfile-spec")
    if python := meta.get("requires", {}).get("python_version"):
        found.facts["Python"] = str(python)
    sources = {source.get("name"): os.path.expandvars(source["url"]) for source in meta.get("sources", [])}
    sections = {normalise(name): entries for name, entries in data.items() if name != "_meta"}
    groups = ["develop" if group in ("dev", "dev-packages") else group for group in target.groups]
    found.warn_of_unknown("group", groups, sections)
    # Where two sections disagree, Pipenv installs the default section's version.
    entries = {name: entry for group in [*groups, "default"] for name, entry in sections.get(group, {}).items()}
    for name, entry in entries.items():
        if not target.applies(entry.get("markers")):
            continue
        package = Package(name, entry.get("version", "").lstrip("="))
        if "git" in entry:
            package = replace(package, url=git_url(entry["git"], entry.get("ref"), entry.get("subdirectory")))
        elif place := entry.get("path") or entry.get("file"):
            # Older versions of Pipenv file a path under a digest, not under the package's name.
            package = located(name if "://" in place else None, place, document)
            package = replace(package, editable=entry.get("editable", False) and package.is_local)
        else:
            package = replace(
                package, indexes=index_named(sources.get(entry.get("index"), next(iter(sources.values()), None)))
            )
        found.add(
            replace(package, hashes=frozenset(entry.get("hashes", [])), extras=frozenset(entry.get("extras", [])))
        )
    return found.snapshot()
