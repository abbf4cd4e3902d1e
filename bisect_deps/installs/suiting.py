"""Has uv choose a release that suits other packages. It reads metadata, and installs nothing."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

from bisect_deps.index.releases import Releases
from bisect_deps.index.resolving import Wanted, compile_lock
from bisect_deps.model.errors import BisectError
from bisect_deps.model.packages import Key, Package, normalise, parse_version
from bisect_deps.textfile import parse_toml


def newest_suiting(
    index: Releases, choices: Sequence[Package], extras: Collection[str], settled: Mapping[Key, Package | None]
) -> Package | None:
    """Return the newest of one package's releases, given oldest first, that resolves with the settled packages."""
    oldest, newest = choices[0], choices[-1]
    if not oldest.parsed_version or not newest.parsed_version:
        return None
    name = f"{newest.name}[{','.join(sorted(extras))}]" if extras else newest.name
    wanted = Wanted(
        lines=(f"{name}>={oldest.parsed_version.public},<={newest.parsed_version.public}",),
        constraints=tuple(_constraints(settled)),
        indexes=newest.indexes,
    )
    try:
        lock = compile_lock(index.uv, index.interpreter, wanted, None)
    except BisectError:  # this only saves a run, and an outage will show itself again where it matters
        return None
    for entry in parse_toml(lock, "uv's resolution").get("packages", []):
        if normalise(entry["name"]) == newest.name:
            version = parse_version(entry.get("version"))
            return next((choice for choice in choices if choice.parsed_version == version), None)
    return None


def _constraints(settled: Mapping[Key, Package | None]) -> list[str]:
    lines = []
    for key, package in settled.items():
        if package is None:
            lines.append(f"{key.name}<0")  # which no release meets
        elif package.parsed_version and not package.url and not package.builds:
            lines.append(package.requirement)
    return lines
