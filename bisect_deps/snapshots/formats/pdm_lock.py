"""pdm.lock."""

from __future__ import annotations

import re
from dataclasses import replace
from fnmatch import fnmatch

from bisect_deps.model.packages import Indexes, Package, normalise
from bisect_deps.model.snapshots import Snapshot
from bisect_deps.snapshots.collector import Collector
from bisect_deps.snapshots.document import Document, Table
from bisect_deps.snapshots.formats import Format, Relock
from bisect_deps.snapshots.pdm_graph import filenames_of, reached_entries
from bisect_deps.snapshots.sources import (
    flat_index,
    in_subdirectory,
    index_named,
    name_and_version_of,
    package_at,
    repository_url,
    version_control_of,
    with_login,
)
from bisect_deps.snapshots.syntax import Syntax
from bisect_deps.snapshots.target import Target
from bisect_deps.snapshots.variables import PDM_VARIABLE, expanded

_PROJECT_ROOTS = ("file:///${PROJECT_ROOT}", "{root:uri}")  # as PDM's and Hatch's build backends spell it


def recognises(document: Document) -> bool:
    return "lock_version" in document.toml.get("metadata", {})


def is_generated(text: str) -> bool:
    return bool(re.search(r"^lock_version\s*=", text, re.MULTILINE))


def read(document: Document, target: Target) -> Snapshot:
    metadata = document.toml["metadata"]
    version = str(metadata["lock_version"])
    if version.split(".")[0] not in ("2", "3", "4"):
        raise document.error(
            f"pdm.lock version {version} is not supported (2.x to 4.x are); give `pip freeze --all` output instead",
            near="lock_version",
        )
    project = document.pyproject()
    settings = project.get("tool", {}).get("pdm", {})
    locked = {"default", *map(normalise, metadata.get("groups", []))}
    asked = {*target.groups, *target.extras}  # to PDM, an extra is a group
    found = Collector(document)
    found.warn_of_unknown("group", asked, locked)

    installed = locked  # as with a plain `pdm sync`
    if asked:
        development = [*project.get("dependency-groups", {}), *settings.get("dev-dependencies", {})]
        installed = _chosen_groups(locked, set(map(normalise, development)), target)
    entries = _entries_with_files(document.toml)
    if not any("groups" in entry for entry in entries):  # then the markers are on the dependencies
        entries = reached_entries(entries, project, installed, target, found)
    excluded = set(map(normalise, settings.get("resolution", {}).get("excludes", [])))
    for entry in entries:
        in_a_group = any(normalise(group) in installed for group in entry.get("groups", ["default"]))
        if in_a_group and normalise(entry["name"]) not in excluded and target.applies(entry.get("marker")):
            _add(entry, settings.get("source", []), found)
    return found.snapshot()


def _chosen_groups(locked: set[str], development: set[str], target: Target) -> set[str]:
    """Return what `pdm sync -G ...` installs. Every development group comes along, unless some are named."""
    chosen = {"default", *target.groups, *target.extras}
    if target.all_groups or not chosen & development:
        chosen |= development
    return chosen.union(target.extras_among(locked - development))


def _entries_with_files(lock: Table) -> list[Table]:
    """Return the entries. Formats before 4.2 list all files at the end, by name and version."""
    files_by_release = {normalise(release): files for release, files in lock["metadata"].get("files", {}).items()}
    entries = []
    for entry in lock.get("package", []):
        release = normalise(f"{entry['name']} {entry.get('version')}")
        entries.append({"files": files_by_release.get(release, []), **entry})
    return entries


def _add(entry: Table, sources: list[Table], found: Collector) -> None:
    package = Package(
        entry["name"],
        _version(entry),
        url=_direct_url(entry, found),
        editable=entry.get("editable", False) and "path" in entry,
        hashes=frozenset(file["hash"] for file in entry["files"]),
        extras=frozenset(entry.get("extras", [])),
    )
    if package.url:
        found.add(package)
        return
    indexes = _indexes(entry, sources, found)
    urls = [_expanded(file["url"], found) for file in entry["files"] if "url" in file]  # with `static_urls`
    # Of several indexes, PDM takes the one that has the locked hashes.
    if urls or (package.hashes and indexes.extra_index_urls):
        found.add_locked(replace(package, indexes=indexes), urls)
    else:
        found.add(replace(package, indexes=indexes))


def _version(entry: Table) -> str:
    """Return an entry's version. PDM may record 2.0 where the files are those of 2.0+cpu."""
    version: str = entry.get("version", "")
    releases = {name_and_version_of(filename) for filename in filenames_of(entry)}
    versions_of_files = {release[1] for release in releases if release}
    if len(versions_of_files) == 1 and (of_files := versions_of_files.pop()).startswith(f"{version}+"):
        return of_files
    return version


def _direct_url(entry: Table, found: Collector) -> str | None:
    subdirectory = entry.get("subdirectory")
    if kind := version_control_of(entry):
        commit = entry.get("revision") or entry.get("ref")
        return repository_url(kind, _expanded(entry[kind], found), commit, subdirectory)
    if "path" in entry:
        return in_subdirectory(found.document.local_url(entry["path"]), subdirectory)
    if "url" in entry:
        location = in_subdirectory(_expanded(entry["url"], found), subdirectory)
        return package_at(location, found.document, name=entry["name"]).url
    return None


def _indexes(entry: Table, sources: list[Table], found: Collector) -> Indexes:
    """Return the sources that may serve a package. The one that is named `pypi` replaces the default index."""
    name = normalise(entry["name"])
    sources = [source for source in sources if source.get("url")]
    claiming = [source for source in sources if _is_among(name, source.get("include_packages", []))]
    serving = claiming or [source for source in sources if not _is_among(name, source.get("exclude_packages", []))]
    index_url, extra_urls, links = None, [], []
    for source in serving:
        url = with_login(_expanded(source["url"], found), source.get("username", ""), source.get("password", ""))
        if source.get("type") == "find_links":
            links.append(url)
        elif source.get("name") == "pypi":
            index_url = url
        else:
            extra_urls.append(url)
    has_wheels = any(filename.endswith(".whl") for filename in filenames_of(entry))
    if len(claiming) != 1 or not has_wheels:  # an sdist's build tools may be on another index
        return Indexes(index_url, tuple(extra_urls), tuple(links))
    if links:
        return flat_index(links[0])
    return index_named(index_url or extra_urls[0])


def _is_among(name: str, patterns: list[str]) -> bool:
    return any(fnmatch(name, pattern) for pattern in patterns)


def _expanded(url: str, found: Collector) -> str:
    for root in _PROJECT_ROOTS:
        url = url.replace(root, found.document.local_url("."))
    return expanded(url, PDM_VARIABLE, found)


FORMAT = Format(
    name="pdm.lock",
    rank=20,
    syntax=Syntax.TOML,
    recognises=recognises,
    read=read,
    relock=Relock("pdm lock", is_generated),
)
