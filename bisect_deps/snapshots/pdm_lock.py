"""pdm.lock."""

from __future__ import annotations

from typing import Any

from bisect_deps.model.packages import Indexes, Package, Snapshot, normalise
from bisect_deps.snapshots.reading import Collector, Document, Target, git_url


def read(data: dict[str, Any], document: Document, target: Target) -> Snapshot:
    version = str(data["metadata"]["lock_version"])
    if version.split(".")[0] not in ("2", "3", "4"):
        raise document.error(f"pdm.lock version {version} is not supported (2.x to 4.x are)", near="lock_version")
    found, project = Collector(document), document.pyproject()
    tool = project.get("tool", {}).get("pdm", {})
    locked = set(map(normalise, data["metadata"].get("groups", []))) - {"default"}
    found.warn_of_unknown("group", [*target.groups, *target.extras], [*locked, "default"])
    # Told nothing, PDM installs every locked group; told some, those and the project's development groups.
    asked = {*target.groups, *target.extras}
    development = map(normalise, [*project.get("dependency-groups", {}), *tool.get("dev-dependencies", {})])
    groups = {"default", *asked, *development} if asked else {"default", *locked}
    indexes = _sources(tool.get("source", []))
    for entry in data.get("package", []):
        if not groups.isdisjoint(map(normalise, entry.get("groups", ["default"]))) and target.applies(
            entry.get("marker")
        ):
            found.add(_package(entry, indexes, document))
    return found.snapshot()


def _sources(sources: list[dict[str, Any]]) -> Indexes:
    links = tuple(source["url"] for source in sources if source.get("type") == "find_links")
    named = {source.get("name"): source["url"] for source in sources if source.get("url", "") not in ("", *links)}
    return Indexes(named.pop("pypi", None), tuple(named.values()), links)


def _package(entry: dict[str, Any], indexes: Indexes, document: Document) -> Package:
    url = entry.get("url")
    if "git" in entry:
        url = git_url(entry["git"], entry.get("revision") or entry.get("ref"), entry.get("subdirectory"))
    elif "path" in entry:
        url = document.local_url(entry["path"])
    return Package(
        entry["name"],
        entry.get("version", ""),
        url=url,
        editable=entry.get("editable", False) and "path" in entry,
        indexes=Indexes() if url else indexes,
        hashes=frozenset(file["hash"] for file in entry.get("files", [])),
        extras=frozenset(entry.get("extras", [])),
    )
