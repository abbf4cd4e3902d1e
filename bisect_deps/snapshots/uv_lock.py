"""uv.lock: the packages that `uv sync` would reach from the project."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any
from urllib.parse import parse_qs, urlsplit

from bisect_deps.model.packages import Indexes, Package, Snapshot, normalise
from bisect_deps.snapshots.reading import Collector, Document, Target, git_url, index_named

Table = dict[str, Any]


def read(data: Table, document: Document, target: Target) -> Snapshot:
    if data["version"] != 1:
        raise document.error(f"uv.lock version {data['version']} is not supported (1 is)", near="version")
    entries: dict[str, list[Table]] = {}
    for entry in data.get("package", []):
        entries.setdefault(entry["name"], []).append(entry)
    found, roots, manifest = Collector(document), _roots(data), data.get("manifest", {})
    known_groups = {group for root in roots for group in root.get("dev-dependencies", {})}
    known_groups |= set(manifest.get("dependency-groups", {}))
    found.warn_of_unknown("group", target.groups, known_groups)
    found.warn_of_unknown(
        "extra", target.extras, (name for root in roots for name in root.get("optional-dependencies", {}))
    )
    defaults = document.pyproject().get("tool", {}).get("uv", {}).get("default-groups", ["dev"])
    groups = (known_groups if defaults == "all" else set(map(normalise, defaults))) | set(target.groups)
    # uv writes the choice between conflicting extras and groups into markers, under these names.
    chosen = {f"project-{len(root['name'])}-{root['name']}" for root in roots}
    for kind, names in ("extra", target.extras), ("group", groups):
        chosen |= {f"{kind}-{len(root['name'])}-{root['name']}-{name}" for root in roots for name in names}
    _refuse_conflicts(data, document, target, groups)

    def reached(edges: list[Table]) -> Iterator[tuple[Table, str | None]]:
        for edge in edges:
            if target.applies(edge.get("marker"), extras=chosen):
                matches = [each for each in entries[edge["name"]] if _is_meant(each, edge)]
                here = (each for each in matches if any(map(target.applies, each.get("resolution-markers", [None]))))
                entry = matches[0] if len(matches) == 1 else next(here, matches[0])
                yield from ((entry, extra) for extra in [None, *edge.get("extra", [])])

    queue: list[tuple[Table, str | None]] = [(root, extra) for root in roots for extra in (None, *target.extras)]
    for tables in [*(root.get("dev-dependencies", {}) for root in roots), manifest.get("dependency-groups", {})]:
        queue += reached([edge for group in groups for edge in tables.get(group, [])])
    queue += reached(manifest.get("requirements", []))
    seen: set[tuple[int, str | None]] = set()
    while queue:
        entry, extra = queue.pop()
        if (id(entry), extra) not in seen:
            seen.add((id(entry), extra))
            optional = entry.get("optional-dependencies", {})
            queue += reached(optional.get(extra, []) if extra else entry.get("dependencies", []))
            if "virtual" not in entry["source"]:
                found.add(_package(entry, extra, document))
    return found.snapshot()


def _roots(data: Table) -> list[Table]:
    """The project itself; in a workspace with no project at its root, every member."""
    entries = data.get("package", [])
    own = [entry for entry in entries if "." in (entry["source"].get("editable"), entry["source"].get("virtual"))]
    members = data.get("manifest", {}).get("members", [])
    local = [entry for entry in entries if entry["source"].keys() & {"editable", "virtual"}]
    return own or [entry for entry in local if not members or entry["name"] in members]


def _refuse_conflicts(data: Table, document: Document, target: Target, groups: set[str]) -> None:
    for conflict in data.get("conflicts", []):
        both = [each for each in conflict if each.get("extra") in target.extras or each.get("group") in groups]
        if len(both) > 1:
            names = " and ".join(each.get("extra") or each["group"] for each in both)
            raise document.error(f"{names} cannot be installed together", near="conflicts")


def _is_meant(entry: Table, edge: Table) -> bool:
    return all(entry.get(key) == edge[key] for key in ("version", "source") if key in edge)


def _package(entry: Table, extra: str | None, document: Document) -> Package:
    source, url, indexes = entry["source"], None, Indexes()
    if "://" in source.get("registry", ""):
        indexes = index_named(source["registry"])
    elif "registry" in source:
        indexes = Indexes(find_links=(str((document.folder / source["registry"]).resolve()),), no_index=True)
    elif "git" in source:
        parts = urlsplit(source["git"])
        subdirectory = parse_qs(parts.query).get("subdirectory", [""])[0]
        url = git_url(parts._replace(query="", fragment="").geturl(), parts.fragment, subdirectory)
    else:
        url = source.get("url") or document.local_url(
            source.get("editable") or source.get("directory") or source["path"]
        )
    files = [*entry.get("wheels", []), entry.get("sdist", {})]
    return Package(
        entry["name"],
        entry.get("version", ""),
        url=url,
        editable="editable" in source,
        indexes=indexes,
        hashes=frozenset(file["hash"] for file in files if "hash" in file),
        extras=frozenset([extra] if extra else []),
    )
