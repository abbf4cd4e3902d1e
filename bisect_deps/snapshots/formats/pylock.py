"""pylock.toml (PEP 751). It is not validated, since a side need not be complete enough to install from."""

from __future__ import annotations

import re

from bisect_deps.model.packages import Package
from bisect_deps.model.snapshots import Snapshot
from bisect_deps.snapshots.collector import Collector
from bisect_deps.snapshots.document import Document, Table
from bisect_deps.snapshots.formats import Format, Relock
from bisect_deps.snapshots.sources import git_url, index_named
from bisect_deps.snapshots.syntax import Syntax
from bisect_deps.snapshots.target import Target

_VERSION_THEN_CREATOR = re.compile(r"^lock-version\s*=.*\n(.*\n)*?created-by", re.MULTILINE)


def recognises(document: Document) -> bool:
    return "lock-version" in document.toml


def is_generated(text: str) -> bool:
    return bool(_VERSION_THEN_CREATOR.search(text))


def read(document: Document, target: Target) -> Snapshot:
    return read_lock(document.toml, document, target)


def read_lock(lock: Table, document: Document, target: Target) -> Snapshot:
    version = str(lock["lock-version"])
    if version.split(".")[0] != "1":
        raise document.error(f"pylock version {version} is not supported (1.x is)", near="lock-version")
    default_groups = lock.get("default-groups", [])
    target = target.spelled_out(lock.get("extras", []), lock.get("dependency-groups", []))
    groups = [*default_groups, *target.groups]
    found = Collector(document)
    found.warn_of_unknown("group", target.groups, [*lock.get("dependency-groups", []), *default_groups])
    found.warn_of_unknown("extra", target.extras, lock.get("extras", []))
    for entry in lock.get("packages", []):
        if target.applies(entry.get("marker"), dependency_groups=groups):
            found.add(_package(entry, document))
    return found.snapshot()


def _package(entry: Table, document: Document) -> Package:
    files = [*entry.get("wheels", [])]
    files += [entry[kind] for kind in ("sdist", "archive") if kind in entry]
    return Package(
        entry["name"],
        entry.get("version", ""),
        url=_direct_url(entry, files, document),
        editable=entry.get("directory", {}).get("editable", False),
        indexes=index_named(entry.get("index")),
        hashes=frozenset(f"sha256:{file['hashes']['sha256']}" for file in files if "sha256" in file.get("hashes", {})),
    )


def _direct_url(entry: Table, files: list[Table], document: Document) -> str | None:
    """Return where a package comes from, unless that is an index."""
    if vcs := entry.get("vcs"):
        return git_url(_url_of(vcs, document), vcs["commit-id"], vcs.get("subdirectory"))
    if source := entry.get("directory") or entry.get("archive"):
        return _url_of(source, document)
    if len(files) == 1 and "index" not in entry:
        url = _url_of(files[0], document)
        if url.startswith("file:"):
            return url
    return None


def _url_of(source: Table, document: Document) -> str:
    return str(source.get("url") or document.local_url(source["path"]))


FORMAT = Format(
    name="pylock.toml",
    rank=10,
    syntax=Syntax.TOML,
    recognises=recognises,
    read=read,
    relock=Relock("the export that wrote it", is_generated),
)
