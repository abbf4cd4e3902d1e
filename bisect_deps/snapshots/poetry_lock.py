"""poetry.lock. Formats before 2.1 keep markers on the dependencies, so there the graph is walked."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from bisect_deps.model.packages import Package, Snapshot, normalise
from bisect_deps.model.specifiers import from_poetry
from bisect_deps.snapshots.reading import Collector, Document, Target, git_url, index_named

Table = dict[str, Any]


def read(data: Table, document: Document, target: Target) -> Snapshot:
    version = str(data["metadata"].get("lock-version", "1.0"))
    if version.split(".")[0] not in ("1", "2"):
        raise document.error(f"poetry.lock version {version} is not supported (1.x and 2.x are)", near="lock-version")
    found, entries, project = Collector(document), data.get("package", []), document.pyproject()
    found.warn_of_unknown("extra", target.extras, data.get("extras", {}))
    tables = project.get("tool", {}).get("poetry", {}).get("group", {})
    left_out = {normalise(name) for name, table in tables.items() if table.get("optional")} - set(target.groups)
    if all("groups" in entry for entry in entries):
        found.warn_of_unknown("group", target.groups, (group for entry in entries for group in entry["groups"]))
        chosen = [entry for entry in entries if _in_a_group(entry, left_out, target)]
    else:
        chosen = _walk(data, list(_declared(project, left_out)), target)
        if not project:
            found.notes.append(
                f"{document.name} does not say which packages the project asks for, or under which markers, and no "
                "pyproject.toml is beside it; whatever nothing else in it requires is taken as asked for"
            )
    old_files = {normalise(name): files for name, files in data["metadata"].get("files", {}).items()}
    for entry in chosen:
        found.add(_package(entry, entry.get("files") or old_files.get(normalise(entry["name"]), []), document))
    return found.snapshot()


def _in_a_group(entry: Table, left_out: set[str], target: Target) -> bool:
    markers = entry.get("markers")
    return any(
        normalise(group) not in left_out
        and target.applies(markers.get(group) if isinstance(markers, dict) else markers)
        for group in entry["groups"]
    )


def _edges(table: Table) -> Iterator[tuple[str, Table]]:
    for name, value in table.items():
        for edge in value if isinstance(value, list) else [value]:
            yield normalise(name), edge if isinstance(edge, dict) else {"version": edge}


def _declared(project: Table, left_out: set[str]) -> Iterator[tuple[str, Table]]:
    poetry = project.get("tool", {}).get("poetry", {})
    groups = [table for name, table in poetry.get("group", {}).items() if normalise(name) not in left_out]
    for table in [poetry, *groups, {"dependencies": poetry.get("dev-dependencies", {})}]:
        yield from ((name, edge) for name, edge in _edges(table.get("dependencies", {})) if not edge.get("optional"))


def _walk(data: Table, declared: list[tuple[str, Table]], target: Target) -> list[Table]:
    entries: dict[str, list[Table]] = {}
    for entry in data.get("package", []):
        entries.setdefault(normalise(entry["name"]), []).append(entry)
    python = target.markers()["python_full_version"]
    if not declared:
        required = {name for each in data["package"] for name, _ in _edges(each.get("dependencies", {}))}
        by_needed = {
            name
            for each in data["package"]
            if not each.get("optional")
            for name, _ in _edges(each.get("dependencies", {}))
        }
        # A package that is not optional, though only optional ones require it, must be asked for directly.
        declared = [
            (name, {})
            for name, (first, *_) in entries.items()
            if not first.get("optional") and name not in required & by_needed
        ]
    extras = {normalise(name): members for name, members in data.get("extras", {}).items()}
    queue = [*declared, *((_bare(name), {}) for extra in target.extras for name in extras.get(extra, []))]
    chosen: dict[str, Table] = {}
    seen: set[tuple[str, frozenset[str]]] = set()
    while queue:
        name, edge = queue.pop(0)
        fitting = [each for each in entries.get(name, []) if _allows(each.get("python-versions", "*"), python)]
        wanted = frozenset(edge.get("extras", []))
        applies = target.applies(edge.get("markers"), extras=edge.get("within", ())) and _allows(
            edge.get("python", "*"), python
        )
        if not fitting or not applies or (name, wanted) in seen:
            continue
        seen.add((name, wanted))
        allowed = [each for each in fitting if _allows(edge.get("version", "*"), each["version"])] or fitting
        entry = chosen.setdefault(name, allowed[-1])
        unlocked = {_bare(member) for extra in wanted for member in entry.get("extras", {}).get(extra, [])}
        queue += [
            (other, {**onward, "within": wanted})
            for other, onward in _edges(entry.get("dependencies", {}))
            if not onward.get("optional") or other in unlocked
        ]
    return list(chosen.values())


def _bare(requirement: str) -> str:
    return normalise(re.split(r"[^\w.-]", requirement)[0])


def _allows(constraint: str, version: str) -> bool:
    from packaging.specifiers import SpecifierSet

    return any(SpecifierSet(choice).contains(version, prereleases=True) for choice in from_poetry(constraint))


def _package(entry: Table, files: list[Table], document: Document) -> Package:
    source = entry.get("source", {})
    kind, url = source.get("type"), None
    if kind == "git":
        url = git_url(
            source["url"], source.get("resolved_reference") or source.get("reference"), source.get("subdirectory")
        )
    elif kind in ("directory", "file", "url"):
        url = source["url"] if kind == "url" else document.local_url(source["url"])
    return Package(
        entry["name"],
        entry["version"],
        url=url,
        editable=entry.get("develop", False) and kind == "directory",
        indexes=index_named(source["url"] if kind == "legacy" else None),
        hashes=frozenset(file["hash"] for file in files),
    )
