"""pixi.lock, for one environment and this platform. Its PyPI packages are searched, and its conda packages shown."""

from __future__ import annotations

import re
from dataclasses import replace
from urllib.parse import parse_qs, urlsplit

from bisect_deps.model.packages import Indexes, Package, normalise
from bisect_deps.model.snapshots import Snapshot
from bisect_deps.snapshots.collector import Place
from bisect_deps.snapshots.conda_rows import add_conda_row, row_in_url
from bisect_deps.snapshots.document import Document
from bisect_deps.snapshots.formats import Format
from bisect_deps.snapshots.pasted import (
    ListCollector,
)
from bisect_deps.snapshots.requirement_lines import logical_lines
from bisect_deps.snapshots.sources import git_url, index_named, is_archive
from bisect_deps.snapshots.syntax import HEAD, Syntax
from bisect_deps.snapshots.target import Target
from bisect_deps.snapshots.yaml_nodes import Node, children, compose

_KNOWN_VERSIONS = ("4", "5", "6", "7")
_VERSION_LINE = re.compile(r"""version: +["']?\d+["']?""")
_SECTION = re.compile(r"^(?:environments|platforms):[ \t]*$", re.MULTILINE)
_SYSTEMS = {"linux": "linux", "darwin": "osx", "win32": "win"}
_MACHINES = {"x86_64": "64", "amd64": "64"}  # conda has the usual names for the others

_Fields = dict[str, Node]


def looks_like(text: str) -> bool:
    head = text[:HEAD]
    if not _SECTION.search(head):
        return False
    lines = (line.text for line in logical_lines(head) if line.text != "---")
    return bool(_VERSION_LINE.fullmatch(next(lines, "")))


def recognises(document: Document) -> bool:
    return looks_like(document.text)


def read(document: Document, target: Target) -> Snapshot:
    lock = children(compose(replace(document, text=document.text.replace("\xa0", " "))))  # as a web page has spaces
    if (version := lock["version"].value) not in _KNOWN_VERSIONS:
        raise _place(document, lock["version"]).error(f"pixi.lock version {version} is not supported")
    found = ListCollector(document)
    environment = _environment(found, _mapping(document, lock["environments"]), target)
    records = _pypi_records(document, lock)
    for node in _entries_for_platform(found, lock, environment, target):
        entry, place = _mapping(document, node), _place(document, node)
        if "pypi" in entry:
            location = entry["pypi"].value
            if location not in records:
                raise place.error("this package is missing from the lock's `packages`")
            _add_pypi(found, location, records[location], _index(environment))
        elif "conda" in entry and (row := row_in_url(entry["conda"].value)):
            add_conda_row(found, row, place)
        elif "conda" in entry and is_archive(entry["conda"].value.replace(".conda", ".zip")):
            raise place.error("a conda package's file must be named name-version-build")
        elif "conda" in entry or "conda_source" in entry:
            found.note(f"{document.name}: conda packages that are built from source are left out")
        else:
            raise place.error("this entry is neither a `conda` nor a `pypi` package")
    return found.snapshot()


def _place(document: Document, node: Node) -> Place:
    return Place(document, node.start_mark.line + 1)


def _mapping(document: Document, node: Node) -> _Fields:
    if node.id != "mapping":
        raise _place(document, node).error("expected keys and values here")
    return children(node)


def _environment(found: ListCollector, environments: _Fields, target: Target) -> _Fields:
    """Return the environment that --group names, or else the default one."""
    document = found.document
    found.warn_of_unknown("group", target.groups, environments)
    chosen = [name for name in environments if normalise(name) in target.groups]
    if len(chosen) > 1:
        raise document.error(f"--group names {' and '.join(chosen)}, and only one of pixi's environments can be read")
    if chosen:
        return _mapping(document, environments[chosen[0]])
    if "default" not in environments:
        raise document.error(f"it has no default environment; choose with --group from: {', '.join(environments)}")
    if others := ", ".join(name for name in environments if name != "default"):
        found.note(f"{document.name}: the default environment is read; --group chooses another: {others}")
    return _mapping(document, environments["default"])


def _entries_for_platform(found: ListCollector, lock: _Fields, environment: _Fields, target: Target) -> list[Node]:
    document = found.document
    by_platform = _mapping(document, environment["packages"])
    if not by_platform:
        raise _place(document, environment["packages"]).error("this environment has no packages; choose with --group")
    markers = target.markers()
    machine = markers["platform_machine"].lower()
    ours = f"{_SYSTEMS.get(markers['sys_platform'])}-{_MACHINES.get(machine, machine)}"
    subdirs = _subdirs(document, lock)
    fitting = [name for name in by_platform if subdirs.get(name, name) == ours]
    name = next(iter(fitting or by_platform))
    if len(fitting) != 1:
        found.note(
            f"{document.name} is locked for {', '.join(by_platform)}; "
            f"this is {ours}, and the packages for {name} are read"
        )
    return list(by_platform[name].value)


def _subdirs(document: Document, lock: _Fields) -> dict[str, str]:
    """Return conda's name for each platform to which the lock gives a name of its own."""
    if "platforms" not in lock:
        return {}
    platforms = [_mapping(document, node) for node in lock["platforms"].value]
    return {each["name"].value: each["subdir"].value for each in platforms if "subdir" in each}


def _pypi_records(document: Document, lock: _Fields) -> dict[str, Node]:
    """Return the descriptions of PyPI packages by location, which before version 6 is under `url` or `path`."""
    records = {}
    for node in lock["packages"].value:
        fields = _mapping(document, node)
        if location := fields.get("pypi") or fields.get("url") or fields.get("path"):
            records[location.value] = node
    return records


def _index(environment: _Fields) -> Indexes:
    """Return the environment's index. Where it has several places, the files' URLs must tell."""
    if "indexes" not in environment or "find-links" in environment or len(environment["indexes"].value) != 1:
        return Indexes()
    return index_named(environment["indexes"].value[0].value)


def _add_pypi(found: ListCollector, location: str, record: Node, indexes: Indexes) -> None:
    document = found.document
    fields, place = children(record), _place(document, record)
    if "name" not in fields:
        raise place.error("this package has no name")
    package = Package(fields["name"].value)
    if "version" in fields:
        package = replace(package, version=fields["version"].value)
    if location.startswith(("http:", "https:")):
        found.add(replace(package, indexes=indexes), place)
        found.file_urls[normalise(package.name)] = (location,)
    else:
        package = replace(package, url=_url(location, document))
        found.add(replace(package, editable=package.is_local), place)


def _url(location: str, document: Document) -> str:
    """Spell as pip does the location of a package that comes from no index."""
    if location.startswith("git+"):  # git+https://host/lib?branch=main&subdirectory=python#commit
        parts = urlsplit(location)
        repository = parts._replace(query="", fragment="")
        if parts.fragment:  # older locks also have the revision after an `@`
            repository = repository._replace(path=parts.path.partition("@")[0])
        subdirectory = parse_qs(parts.query).get("subdirectory", [""])[0]
        return git_url(repository.geturl(), parts.fragment, subdirectory)
    if "://" in location:
        return location.removeprefix("direct+")
    return document.local_url(location)


FORMAT = Format(name="pixi.lock", rank=65, syntax=Syntax.TEXT, recognises=recognises, read=read)
