"""The environment as a venv, brought to exactly one set of files before each trial.

uv installs each release once, into a store. The venv is made of copies from there, so a canary can spoil neither the
store nor uv's cache, and between trials only what differs is copied.
"""

from __future__ import annotations

import os
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

from bisect_deps.index.interpreter import Interpreter
from bisect_deps.index.uv import Uv
from bisect_deps.installs.contents import Contents, installed_in
from bisect_deps.model.errors import BisectError
from bisect_deps.trials.environment import imports
from bisect_deps.trials.environment.bytecode import BytecodeCache
from bisect_deps.trials.environment.functions import install_function_tracer
from bisect_deps.trials.environment.interface import InstallPlan, VariableChanges
from bisect_deps.trials.environment.layout import Layout
from bisect_deps.trials.environment.syncing import SyncedTree
from bisect_deps.trials.signs.watching import install_witness
from bisect_deps.trials.suites.records import install_recorder
from bisect_deps.trials.workspace import remove_tree


class Venv:
    """An `Environment` inside `folder`. With `has_base`, it is layered over the user's --base-env."""

    def __init__(self, uv: Uv, interpreter: Interpreter, folder: Path, users_path: str, *, has_base: bool) -> None:
        self.interpreter = interpreter
        self._uv = uv
        self._users_path = users_path
        self._has_base = has_base
        self._root = str(folder / "venv")
        self._python = f"{self._root}/bin/python"
        self._bytecode = BytecodeCache(str(folder / "bytecode"), self._root)
        self._tree = SyncedTree(self._root, self._python, interpreter.executable, self._bytecode)

    @property
    def root(self) -> str:
        return self._root

    @cached_property
    def site_packages(self) -> str:
        return str(next(Path(self._root).glob("lib/*/site-packages")))

    @cached_property
    def _layout(self) -> Layout:
        return Layout(self._uv, self._root, self.site_packages, self._python, self._users_path)

    def sync(self, plan: InstallPlan) -> None:
        found = self._tree.scan_if_intact()
        if found is None:
            self._create()
            found = self._tree.start_over()
        self._tree.sync(found, self._layout.sources(plan))

    def _create(self) -> None:
        remove_tree(self._root)
        self._bytecode.clear()
        self._uv.run_or_raise(["venv", "--no-project", "-p", self.interpreter.executable, self._root], "create a venv")
        imports.install_tracer(self.site_packages)
        install_function_tracer(self.site_packages)
        install_recorder(self.site_packages)
        install_witness(self.site_packages)

    def activation(self, user_environ: Mapping[str, str]) -> VariableChanges:
        search_path = user_environ.get("PATH", os.defpath).split(os.pathsep)
        users_venv = user_environ.get("VIRTUAL_ENV")
        if users_venv and not self._has_base:  # its scripts would test its own packages
            users_scripts = os.path.join(users_venv, "bin")
            search_path = [entry for entry in search_path if entry != users_scripts]
        return {
            "PATH": os.pathsep.join([f"{self._root}/bin", *search_path]),
            "PYTHONPYCACHEPREFIX": self._bytecode.folder,
            "UV_PROJECT_ENVIRONMENT": self._root,
            "UV_PYTHON": self._python,
            "VIRTUAL_ENV": self._root,
        }

    def clear_bytecode(self) -> None:
        self._bytecode.clear()

    def installed(self) -> dict[str, str]:
        return installed_in(self.site_packages)

    def edited_files(self) -> list[str]:
        prefix = os.path.relpath(self.site_packages, self._root) + "/"
        return sorted(path.removeprefix(prefix) for path in self._tree.edited_files() if path.startswith(prefix))

    def collect_imports(self, trial_folder: Path, packages: Mapping[str, Contents]) -> imports.Imports:
        places = imports.Places(self._root, self.site_packages, self.interpreter.stdlib)
        compiled = self._bytecode.sweep_outside_files(self.interpreter.stdlib)
        return imports.read_imports(trial_folder, places, compiled, packages)

    def check_base_is_intact(self, since_ns: int) -> None:
        for path in self._tree.link_targets():
            if os.path.exists(path) and os.stat(path).st_mtime_ns > since_ns:
                raise BisectError(f"a trial wrote to {path}, in the base environment; restore that file")
