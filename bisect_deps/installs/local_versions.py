"""Keeps `2.0` apart from `2.0+cpu`, which `==2.0` also matches and an installer prefers.

The store asks for the very version, and takes a local build only where no index has another.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from bisect_deps.index.listings import File
from bisect_deps.index.releases import Releases
from bisect_deps.installs.clashes import Installed, KnownSide
from bisect_deps.installs.contents import Contents
from bisect_deps.model.errors import input_error
from bisect_deps.model.packages import Mix, Package, parse_version


def may_mean_a_local_build(package: Package) -> bool:
    """Whether it could be a plain requirement. A lock's index, a hash or a file shows that a resolver chose it."""
    version = package.parsed_version
    if package.url or not version or version.local:
        return False
    return not (package.indexes.exclusive or package.hashes or package.file)


def prefers_a_local_build(package: Package) -> bool:
    """Whether its file adds an index, as in `--extra-index-url .../cpu` above `lib==2.0`. No freeze does that."""
    return may_mean_a_local_build(package) and bool(package.indexes.extra_index_urls or package.indexes.find_links)


def file_to_install(releases: Releases, package: Package) -> File | None:
    """Return the file that the store would have uv install for this package."""
    exact = releases.file_of(package)
    if not may_mean_a_local_build(package) or (exact and not prefers_a_local_build(package)):
        return exact
    builds = [version for version in releases.files(package) if parse_version(version.public) == package.parsed_version]
    if not builds:
        return None
    return releases.file_of(package.at(str(max(builds))))


def refuse_other_builds(sides: Sequence[KnownSide], contents_of: Callable[[Mix], Installed]) -> None:
    """Raise if a local build stands in for a version that a side means to the letter."""
    for side in sides:
        for name, contents in contents_of(side.mix).items():
            package = side.mix.named(name)
            if package and _got_a_local_build(package, contents) and _is_meant_exactly(package, contents, side, sides):
                raise input_error(
                    side.snapshot.source,
                    None,
                    f"has {name} {package.version}, but trials would get {contents.version}, which is another build. "
                    f"Name the index that has {package.version} (--extra-index-url, --find-links), or write "
                    f"{name}=={contents.version} if that is what was installed.",
                )


def _got_a_local_build(package: Package, contents: Contents) -> bool:
    return may_mean_a_local_build(package) and "+" in contents.version


def _is_meant_exactly(package: Package, contents: Contents, side: KnownSide, sides: Sequence[KnownSide]) -> bool:
    namesakes = [namesake for other in sides if (namesake := other.mix.named(package.name))]
    if contents.linked:  # the user chose the base's build; it only must not hide a difference between the sides
        return any(namesake.parsed_version == parse_version(contents.version) for namesake in namesakes)
    is_log_or_venv = bool(side.snapshot.install_order or side.snapshot.site_packages)
    return is_log_or_venv or any("+" in namesake.version for namesake in namesakes)
