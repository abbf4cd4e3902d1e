"""Paths that several packages ship with different content."""

from __future__ import annotations

from collections.abc import Mapping

from bisect_deps.installs.contents import Contents


def find_clashes(packages: Mapping[str, Contents], *, by_content: bool = True) -> dict[str, list[str]]:
    """Each such path with its packages, sorted. Without `by_content`, unrecorded digests count as different."""
    seen: set[str] = set()
    shared: set[str] = set()
    for contents in packages.values():
        shared |= seen.intersection(contents.files)
        seen.update(contents.files)
    owners: dict[str, list[str]] = {path: [] for path in sorted(shared)}
    for name in sorted(packages) if shared else ():
        for path in shared.intersection(packages[name].files):
            owners[path].append(name)

    def digest(name: str, path: str) -> str:
        contents = packages[name]
        return contents.digest(path) if by_content else contents.files[path] or name

    return {path: names for path, names in owners.items() if len({digest(name, path) for name in names}) > 1}
