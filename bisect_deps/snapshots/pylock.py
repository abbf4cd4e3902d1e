"""pylock.toml (PEP 751)."""

from __future__ import annotations

from typing import Any

from bisect_deps.model.packages import Package, Snapshot
from bisect_deps.snapshots.reading import Collector, Document, Target, git_url, index_named


def read(data: dict[str, Any], document: Document, target: Target) -> Snapshot:
    if str(data["lock-version"]).split(".")[0] != "1":
        raise document.error(f"pylock version {data['lock-version']} is not supported (1.x is)", near="lock-version")
    found = Collector(document)
    groups = [*data.get("default-groups", []), *target.groups]
    found.warn_of_unknown("group", target.groups, [*data.get("dependency-groups", []), *data.get("default-groups", [])])
    found.warn_of_unknown("extra", target.extras, data.get("extras", []))
    for entry in data.get("packages", []):
        if target.applies(entry.get("marker"), dependency_groups=groups):
            found.add(_package(entry, document))
    return found.snapshot()


def _package(entry: dict[str, Any], document: Document) -> Package:
    def place(table: dict[str, Any]) -> str:
        return str(table.get("url") or document.local_url(table["path"]))

    files = [*entry.get("wheels", []), *(entry[kind] for kind in ("sdist", "archive") if kind in entry)]
    url = None
    if vcs := entry.get("vcs"):
        url = git_url(place(vcs), vcs["commit-id"], vcs.get("subdirectory"))
    elif direct := entry.get("directory") or entry.get("archive"):
        url = place(direct)
    elif len(files) == 1 and "index" not in entry and place(files[0]).startswith("file:"):
        url = place(files[0])
    return Package(
        entry["name"],
        entry.get("version", ""),
        url=url,
        editable=entry.get("directory", {}).get("editable", False),
        indexes=index_named(entry.get("index")),
        hashes=frozenset(f"sha256:{file['hashes']['sha256']}" for file in files if "sha256" in file.get("hashes", {})),
    )
