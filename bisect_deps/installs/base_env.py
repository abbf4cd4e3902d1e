"""An existing environment that trials are layered over. Files are linked one by one, to hide any package."""

from __future__ import annotations

import json
import os
from functools import cached_property

from bisect_deps.index.interpreter import Interpreter
from bisect_deps.installs.contents import Contents, installed_in
from bisect_deps.model.packages import Package, parse_version


class BaseEnv:
    def __init__(self, interpreter: Interpreter | None) -> None:
        self.sites = interpreter.sites if interpreter else []
        self._all = [
            (name, Contents(site, info, linked=True))
            for site in self.sites
            for name, info in installed_in(site).items()
        ]
        self.packages = dict(reversed(self._all))  # the first on the path wins

    def match(self, package: Package) -> Contents | None:
        """The base's copy, if it is this release. `2.1.0` takes a vendor's `2.1.0+cu130`, as an installer would."""
        contents = self.packages.get(package.name)
        if not contents or package.builds:
            return None
        if package.url:
            origin = os.path.join(contents.site, contents.info, "direct_url.json")
            if not os.path.isfile(origin):
                return None
            with open(origin, encoding="utf-8") as stream:
                recorded = json.load(stream)
            commit = recorded.get("vcs_info", {}).get("commit_id")
            same_source = commit in package.url if commit else package.url.partition("#")[0] == recorded.get("url")
            return contents if same_source else None
        wanted, present = parse_version(package.version), parse_version(contents.version)
        same = wanted and present and (wanted == present or wanted == parse_version(present.public))
        return contents if same else None

    @cached_property
    def loose_files(self) -> dict[str, str]:
        """Files that no distribution owns, such as a vendor's .pth files, with the folder that holds each."""
        owned = {(contents.site, path) for _, contents in self._all for path in contents.files}
        found = {}
        for site in reversed(self.sites):
            for folder, subfolders, files in os.walk(site):
                links = [name for name in subfolders if os.path.islink(os.path.join(folder, name))]
                subfolders[:] = [name for name in subfolders if not name.endswith(("__pycache__", "-info"))]
                prefix = folder[len(site) + 1 :] + "/" if folder != site else ""
                found.update({prefix + name: site for name in files + links if (site, prefix + name) not in owned})
        return found
