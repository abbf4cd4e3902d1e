"""`uv tree`, whose root is the project, and `uv pip tree`, whose roots are packages like any other."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from bisect_deps.model.errors import BisectError
from bisect_deps.model.packages import Package, normalise
from bisect_deps.model.snapshots import Snapshot
from bisect_deps.snapshots.document import Document
from bisect_deps.snapshots.formats import Format
from bisect_deps.snapshots.logs.mentions import VERSION
from bisect_deps.snapshots.pasted import (
    Line,
    ListCollector,
    entries,
    first_entries,
    mostly,
)
from bisect_deps.snapshots.requirement_lines import NAME
from bisect_deps.snapshots.syntax import Syntax
from bisect_deps.snapshots.target import Target
from bisect_deps.textfile import parse_toml, read_text

_NODE = re.compile(
    rf"""
    (?P<branch> [^A-Za-z0-9]* )  # in whatever way a console has garbled the lines
    (?P<name> {NAME} ) (?: \[[^\]]*\] )?
    (?: \s+ v(?P<version>{VERSION}) )?  # a project with a dynamic version has none
    (?P<labels> \s+ [(\[] .* [)\]] )?   # (group: dev), (*) or [required: >=1]
    """,
    re.VERBOSE,
)
_LOCAL_SOURCES = {"editable", "virtual", "directory"}
_REMARK = re.compile(r"Resolved \d+ packages? in |\(\*\) Package tree ")
_SIGN_OF_AN_ENVIRONMENT = re.compile(r"\[require[ds]: |Using Python \S+ environment at|uv pip tree")


def recognises(document: Document) -> bool:
    texts = [text for text in first_entries(document) if not _REMARK.match(text)]
    return mostly(texts, _has_a_version)


def read(document: Document, target: Target) -> Snapshot:
    nodes = list(_nodes(document))
    found = ListCollector(document)
    projects = _projects_in([node for node, _ in nodes], found)
    for node, line in nodes:
        if normalise(node["name"]) in projects:
            found.leave_out_project(node["name"])
        elif node["version"]:
            found.add(Package(node["name"], node["version"]), line.place)
        elif node["branch"] and normalise(node["name"]) not in found.left_out:
            raise line.place.error(
                f"{node['name']} has no version; if it is a project of yours, run this beside its uv.lock"
            )
        else:
            found.leave_out_project(node["name"])
    return found.snapshot()


def _has_a_version(text: str) -> bool:
    node = _NODE.fullmatch(text)
    return bool(node and node["version"])


def _nodes(document: Document) -> Iterator[tuple[re.Match[str], Line]]:
    for line in entries(document):
        if node := _NODE.fullmatch(line.text):
            yield node, line
        elif not _REMARK.match(line.text):
            raise line.is_not("a line of `uv tree`: a name and a version, such as `lib v1.0`")


def _projects_in(nodes: list[re.Match[str]], found: ListCollector) -> set[str]:
    """Return the names of the user's own projects: those of the current folder, or else the only root of the tree."""
    known = {normalise(node["name"]) for node in nodes} & {found.project, *_local_packages()}
    roots = [node for node in nodes if not node["branch"]]
    is_of_a_lock = not _SIGN_OF_AN_ENVIRONMENT.search(found.document.text)
    if not known and is_of_a_lock and len(roots) == 1 and len(nodes) > 1:
        return {normalise(roots[0]["name"])}
    return known


def _local_packages() -> set[str]:
    """Return the members and path dependencies in the current folder's uv.lock. An index may have namesakes."""
    try:
        packages = parse_toml(read_text(Path("uv.lock")), "uv.lock").get("package", [])
    except BisectError:
        return set()
    return {package["name"] for package in packages if _LOCAL_SOURCES.intersection(package.get("source", ()))}


FORMAT = Format(name="uv tree", rank=85, syntax=Syntax.TEXT, recognises=recognises, read=read, yields_to_logs=True)
