"""uv.lock: the packages that `uv sync` would reach from the project."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from urllib.parse import parse_qs, urlsplit

from bisect_deps.model.packages import Indexes, Package, Snapshot, normalise
from bisect_deps.snapshots.collector import Collector
from bisect_deps.snapshots.document import Document, Table
from bisect_deps.snapshots.formats import Format, Relock
from bisect_deps.snapshots.sources import git_url, index_named
from bisect_deps.snapshots.syntax import Syntax
from bisect_deps.snapshots.target import Target

_OPENING_KEYS = re.compile(r"^version = \d+\n(revision = \d+\n)?requires-python", re.MULTILINE)


def recognises(document: Document) -> bool:
    lock = document.toml
    return "version" in lock and ("package" in lock or "requires-python" in lock)


def is_generated(text: str) -> bool:
    return bool(_OPENING_KEYS.search(text))


def read(document: Document, target: Target) -> Snapshot:
    lock = document.toml
    if lock["version"] != 1:
        raise document.error(f"uv.lock version {lock['version']} is not supported (1 is)", near="version")
    graph = _Graph(lock)
    found = Collector(document)
    found.warn_of_unknown("group", target.groups, graph.groups())
    found.warn_of_unknown("extra", target.extras, graph.extras())
    groups = _default_groups(document, graph.groups()) | set(target.groups)
    _refuse_conflicts(document, target.extras, groups)
    for node in _Walk(graph, target, groups).nodes():
        if "virtual" not in node.entry["source"]:  # a virtual project has dependencies, and is not installed itself
            found.add(_package(node, document))
    return found.snapshot()


@dataclass(frozen=True)
class _Node:
    """An entry of the lock, or one of its extras."""

    entry: Table
    extra: str | None = None

    @property
    def dependencies(self) -> list[Table]:
        if self.extra:
            return list(self.entry.get("optional-dependencies", {}).get(self.extra, []))
        return list(self.entry.get("dependencies", []))


class _Graph:
    """What a lock says, whatever the target."""

    def __init__(self, lock: Table) -> None:
        entries = lock.get("package", [])
        self.entries_by_name: dict[str, list[Table]] = {}
        for entry in entries:
            self.entries_by_name.setdefault(entry["name"], []).append(entry)
        # The manifest holds what belongs to no project: a script's requirements, or a bare workspace's groups.
        self.manifest: Table = lock.get("manifest", {})
        self.roots = _roots(entries, self.manifest)
        self.group_tables: list[Table] = [root.get("dev-dependencies", {}) for root in self.roots]
        self.group_tables.append(self.manifest.get("dependency-groups", {}))

    def groups(self) -> set[str]:
        return {group for table in self.group_tables for group in table}

    def extras(self) -> set[str]:
        return {extra for root in self.roots for extra in root.get("optional-dependencies", {})}


class _Walk:
    """Follows the dependencies that apply to a target."""

    def __init__(self, graph: _Graph, target: Target, groups: set[str]) -> None:
        self.graph = graph
        self.target = target
        self.groups = groups
        self.choices = _choice_names(graph.roots, target.extras, groups)

    def nodes(self) -> Iterator[_Node]:
        """Yield each node that is reached, once."""
        stack = self._starting_nodes()
        seen: set[tuple[int, str | None]] = set()
        while stack:
            node = stack.pop()
            key = (id(node.entry), node.extra)
            if key not in seen:
                seen.add(key)
                stack += self._follow(node.dependencies)
                yield node

    def _starting_nodes(self) -> list[_Node]:
        nodes = []
        for root in self.graph.roots:
            nodes.append(_Node(root))
            nodes += [_Node(root, extra) for extra in self.target.extras]
        for table in self.graph.group_tables:
            for group in self.groups:
                nodes += self._follow(table.get(group, []))
        return nodes + self._follow(self.graph.manifest.get("requirements", []))

    def _follow(self, dependencies: list[Table]) -> list[_Node]:
        nodes = []
        for dependency in dependencies:
            if self.target.applies(dependency.get("marker"), extras=self.choices):
                entry = self._entry_for(dependency)
                nodes.append(_Node(entry))
                nodes += [_Node(entry, extra) for extra in dependency.get("extra", [])]
        return nodes

    def _entry_for(self, dependency: Table) -> Table:
        """Return the entry that a dependency means. Of several, it is the one that was resolved for the target."""
        matches = [entry for entry in self.graph.entries_by_name[dependency["name"]] if _matches(entry, dependency)]
        if len(matches) > 1:
            for entry in matches:
                if "resolution-markers" not in entry or any(map(self.target.applies, entry["resolution-markers"])):
                    return entry
        return matches[0]


def _roots(entries: list[Table], manifest: Table) -> list[Table]:
    """Return the project itself; in a workspace with no project at its root, every member."""
    if own := [entry for entry in entries if "." in (entry["source"].get("editable"), entry["source"].get("virtual"))]:
        return own
    local = [entry for entry in entries if "editable" in entry["source"] or "virtual" in entry["source"]]
    if members := manifest.get("members"):
        return [entry for entry in local if entry["name"] in members]
    return local


def _default_groups(document: Document, known_groups: set[str]) -> set[str]:
    defaults = document.pyproject().get("tool", {}).get("uv", {}).get("default-groups", ["dev"])
    if defaults == "all":
        return known_groups
    return set(map(normalise, defaults))


def _choice_names(roots: list[Table], extras: tuple[str, ...], groups: set[str]) -> set[str]:
    """Return the names under which uv's markers test the choice between conflicting extras and groups."""
    names = set()
    for root in roots:
        project = f"{len(root['name'])}-{root['name']}"
        names.add(f"project-{project}")
        names.update(f"extra-{project}-{extra}" for extra in extras)
        names.update(f"group-{project}-{group}" for group in groups)
    return names


def _refuse_conflicts(document: Document, extras: tuple[str, ...], groups: set[str]) -> None:
    for conflict in document.toml.get("conflicts", []):
        chosen = [each for each in conflict if each.get("extra") in extras or each.get("group") in groups]
        if len(chosen) > 1:
            names = " and ".join(each.get("extra") or each["group"] for each in chosen)
            raise document.error(f"{names} cannot be installed together", near="conflicts")


def _matches(entry: Table, dependency: Table) -> bool:
    """Whether an entry has the version and source of a dependency, which gives them only if the name is ambiguous."""
    return all(entry.get(key) == dependency[key] for key in ("version", "source") if key in dependency)


def _package(node: _Node, document: Document) -> Package:
    entry, source = node.entry, node.entry["source"]
    files = [*entry.get("wheels", []), entry.get("sdist", {})]
    package = Package(
        entry["name"],
        entry.get("version", ""),
        editable="editable" in source,
        hashes=frozenset(file["hash"] for file in files if "hash" in file),
    )
    if node.extra:
        package = replace(package, extras=frozenset([node.extra]))
    if "registry" in source:
        return replace(package, indexes=_registry(source["registry"], document))
    return replace(package, url=_direct_url(source, document))


def _registry(location: str, document: Document) -> Indexes:
    """Return an index, or a folder of files."""
    if "://" in location:
        return index_named(location)
    return Indexes(find_links=(str((document.folder / location).resolve()),), no_index=True)


def _direct_url(source: Table, document: Document) -> str:
    if "git" in source:  # https://host/lib?subdirectory=core&rev=main#commit
        parts = urlsplit(source["git"])
        subdirectory = parse_qs(parts.query).get("subdirectory", [""])[0]
        repository = parts._replace(query="", fragment="").geturl()
        return git_url(repository, parts.fragment, subdirectory)
    if source.get("url"):
        return str(source["url"])
    return document.local_url(source.get("editable") or source.get("directory") or source["path"])


FORMAT = Format(
    name="uv.lock",
    rank=40,
    syntax=Syntax.TOML,
    recognises=recognises,
    read=read,
    relock=Relock("uv lock", is_generated),
)
