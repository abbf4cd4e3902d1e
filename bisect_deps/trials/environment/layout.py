"""Which files a venv must hold for a plan, and where each comes from."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path

from bisect_deps.index.uv import Uv
from bisect_deps.installs.contents import Contents
from bisect_deps.trials.environment import scripts
from bisect_deps.trials.environment.interface import InstallPlan
from bisect_deps.trials.runners.shims import runner_shims


@dataclass(frozen=True, slots=True)
class Copy:
    """A file of the store, which no canary may reach."""

    origin: str


@dataclass(frozen=True, slots=True)
class Link:
    """A file of the base environment, which is used in place."""

    origin: str


@dataclass(frozen=True, slots=True)
class Script:
    """An executable that we write ourselves."""

    text: str


Source = Copy | Link | Script


class Layout:
    def __init__(self, uv: Uv, root: str, site_packages: str, python: str, users_path: str) -> None:
        self._uv = uv
        self._runner_shims = runner_shims(uv, users_path)
        self._root = root
        self._python = python
        self._site_packages = site_packages.removeprefix(f"{root}/")  # as in `lib/python3.12/site-packages`
        self._sources_by_package: dict[Contents, dict[str, Source]] = {}

    def sources(self, plan: InstallPlan) -> dict[str, Source]:
        """Return the source of each file, by its path from the venv's root.

        Of packages that share a path, the last by name has it, unless the plan names a winner.
        """
        sources: dict[str, Source] = {}
        for path, folder in plan.loose_files.items():
            sources[self._from_root(path)] = Link(f"{folder}/{path}")
        sources.update(self._shims())
        for name in sorted(plan.packages):
            sources.update(self._sources_of(plan.packages[name]))
        for path, winner in plan.winners:
            if winner not in plan.packages:
                continue
            target = self._from_root(path)
            if source := self._sources_of(plan.packages[winner]).get(target):
                sources[target] = source
        return sources

    def _shims(self) -> dict[str, Source]:
        uv = Script(scripts.uv_shim(self._uv, self._uv.executable))
        pip = Script(scripts.pip_shim(f"{self._root}/bin/.uv"))
        version = Path(self._site_packages).parent.name.removeprefix("python")
        shims: dict[str, Source] = {
            "bin/uv": uv,
            "bin/.uv": uv,  # for the pip shim, since a mix that holds uv itself replaces `bin/uv`
            "bin/pip": pip,
            "bin/pip3": pip,
            f"bin/pip{version}": pip,
        }
        for name, text in self._runner_shims.items():
            shims[f"bin/{name}"] = Script(text)
        return shims

    def _sources_of(self, contents: Contents) -> dict[str, Source]:
        if contents not in self._sources_by_package:
            self._sources_by_package[contents] = self._list_sources(contents)
        return self._sources_by_package[contents]

    def _list_sources(self, contents: Contents) -> dict[str, Source]:
        sources: dict[str, Source] = {}
        for path in contents.files:
            target = self._from_root(path)
            origin = os.path.join(contents.site, path)
            leaves_the_venv = target.startswith("..") or os.path.isabs(path)
            if leaves_the_venv or not os.path.exists(origin):
                continue
            if contents.linked:
                sources[target] = Link(origin)
            else:
                sources[target] = Copy(origin)
        if contents.linked:  # the base's own scripts would start the base's interpreter, and test nothing
            for name, text in scripts.console_scripts(contents, self._python).items():
                sources[f"bin/{name}"] = Script(text)
        return sources

    def _from_root(self, path: str) -> str:
        """Turn a path from site-packages, such as `../../../bin/tool`, into one from the venv's root."""
        joined = f"{self._site_packages}/{path}"
        if ".." in path:
            return os.path.normpath(joined)
        return joined
