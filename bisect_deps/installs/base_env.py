"""An existing environment that trials are layered over. Files are linked one by one, to hide any package."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from bisect_deps.index.interpreter import Interpreter
from bisect_deps.installs.contents import Contents, installed_in
from bisect_deps.model.packages import Package, parse_version


class BaseEnv:
    """What is installed for an interpreter. Without one, the base is empty."""

    def __init__(self, interpreter: Interpreter | None) -> None:
        self.sites = interpreter.sites if interpreter else []
        self.packages: dict[str, Contents] = {}
        self._distributions: list[Contents] = []  # also those that a namesake hides
        for site in reversed(self.sites):  # so that the first on the path wins
            for name, metadata_folder in reversed(installed_in(site).items()):
                contents = Contents(site, metadata_folder, linked=True)
                self.packages[name] = contents
                self._distributions.append(contents)

    def match(self, package: Package) -> Contents | None:
        """Return the base's copy of the package, if it is this very release."""
        contents = self.packages.get(package.name)
        if contents and not package.builds and _is_same_release(contents, package):
            return contents
        return None

    @cached_property
    def loose_files(self) -> dict[str, str]:
        """Files that no distribution owns, such as a vendor's .pth files, with the folder that holds each."""
        owned = {(contents.site, path) for contents in self._distributions for path in contents.files}
        loose = {}
        for site in reversed(self.sites):  # so that the first on the path wins
            for path in _files_in(site):
                if (site, path) not in owned:
                    loose[path] = site
        return loose


def _is_same_release(contents: Contents, package: Package) -> bool:
    if package.url:
        return _came_from(contents, package.url)
    return _has_version(contents, package.version)


def _came_from(contents: Contents, url: str) -> bool:
    """Tell whether the installer's record (PEP 610) names this URL, or the commit in it."""
    record = Path(contents.site, contents.metadata_folder, "direct_url.json")
    if not os.path.isfile(record):
        return False
    origin = json.loads(record.read_text("utf-8"))
    if commit := origin.get("vcs_info", {}).get("commit_id"):
        return commit in url
    return bool(origin.get("url") == url.partition("#")[0])


def _has_version(contents: Contents, version: str) -> bool:
    """Tell whether `==version` accepts the distribution. `2.1.0` takes a vendor's `2.1.0+cu130`."""
    wanted = parse_version(version)
    present = parse_version(contents.version)
    if not wanted or not present:
        return False
    return wanted in (present, parse_version(present.public))


def _files_in(site: str) -> Iterator[str]:
    """Yield the relative path of each file and each link to a folder, without entering bytecode or metadata."""
    for folder, subfolders, files in os.walk(site):
        links = [name for name in subfolders if os.path.islink(os.path.join(folder, name))]
        subfolders[:] = [name for name in subfolders if not name.endswith(("__pycache__", "-info"))]
        within_site = Path(folder).relative_to(site)
        for name in files + links:
            yield str(within_site / name)
