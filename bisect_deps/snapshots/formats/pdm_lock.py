"""pdm.lock."""

from __future__ import annotations

import re

from bisect_deps.model.packages import Indexes, Package, normalise
from bisect_deps.model.snapshots import Snapshot
from bisect_deps.snapshots.collector import Collector
from bisect_deps.snapshots.document import Document, Table
from bisect_deps.snapshots.formats import Format, Relock
from bisect_deps.snapshots.sources import git_url
from bisect_deps.snapshots.syntax import Syntax
from bisect_deps.snapshots.target import Target


def recognises(document: Document) -> bool:
    return "lock_version" in document.toml.get("metadata", {})


def is_generated(text: str) -> bool:
    return bool(re.search(r"^lock_version\s*=", text, re.MULTILINE))


def read(document: Document, target: Target) -> Snapshot:
    metadata = document.toml["metadata"]
    version = str(metadata["lock_version"])
    if version.split(".")[0] not in ("2", "3", "4"):
        raise document.error(f"pdm.lock version {version} is not supported (2.x to 4.x are)", near="lock_version")
    project = document.pyproject()
    settings = project.get("tool", {}).get("pdm", {})
    locked = {"default", *map(normalise, metadata.get("groups", []))}
    asked = {*target.groups, *target.extras}  # to PDM, an extra is a group
    found = Collector(document)
    found.warn_of_unknown("group", asked, locked)

    # Told nothing, PDM installs every locked group; told some, those and the project's development groups.
    installed = locked
    if asked:
        development = [*project.get("dependency-groups", {}), *settings.get("dev-dependencies", {})]
        installed = {"default", *asked, *map(normalise, development)}
        installed.update(target.extras_among(locked))  # what is locked and no development group is an extra
    indexes = _indexes(settings.get("source", []))
    for entry in document.toml.get("package", []):
        in_a_group = any(normalise(group) in installed for group in entry.get("groups", ["default"]))
        if in_a_group and target.applies(entry.get("marker")):
            found.add(_package(entry, indexes, document))
    return found.snapshot()


def _indexes(sources: list[Table]) -> Indexes:
    """Return the project's sources. The one that is named `pypi` replaces the default index."""
    links = tuple(source["url"] for source in sources if source.get("type") == "find_links")
    urls_by_name = {}
    for source in sources:
        if source.get("url") and source["url"] not in links:
            urls_by_name[source.get("name")] = source["url"]
    index_url = urls_by_name.pop("pypi", None)
    return Indexes(index_url, extra_index_urls=tuple(urls_by_name.values()), find_links=links)


def _package(entry: Table, indexes: Indexes, document: Document) -> Package:
    url = entry.get("url")
    if "git" in entry:
        url = git_url(entry["git"], entry.get("revision") or entry.get("ref"), entry.get("subdirectory"))
    elif "path" in entry:
        url = document.local_url(entry["path"])
    if url:
        indexes = Indexes()
    return Package(
        entry["name"],
        entry.get("version", ""),
        url=url,
        editable=entry.get("editable", False) and "path" in entry,
        indexes=indexes,
        hashes=frozenset(file["hash"] for file in entry.get("files", [])),
        extras=frozenset(entry.get("extras", [])),
    )


FORMAT = Format(
    name="pdm.lock",
    rank=20,
    syntax=Syntax.TOML,
    recognises=recognises,
    read=read,
    relock=Relock("pdm lock", is_generated),
)
