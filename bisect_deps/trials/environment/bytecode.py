"""The bytecode that trials compile, kept from one trial to the next for as long as it is safe."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable

from bisect_deps.trials.environment.imports import is_in_site_packages
from bisect_deps.trials.workspace import remove_tree


class BytecodeCache:
    """The folder that PYTHONPYCACHEPREFIX names. Python puts the bytecode of `/a/b.py` in `FOLDER/a/b.TAG.pyc`."""

    def __init__(self, folder: str, environment_root: str) -> None:
        self.folder = folder
        self._root = environment_root

    def clear(self) -> None:
        remove_tree(self.folder)

    def drop(self, paths: Iterable[str]) -> None:
        """Delete the bytecode of these files, given from the environment's root.

        Python would trust the old bytecode of a new file with the same size and the same second.
        """
        modules_by_folder: defaultdict[str, set[str]] = defaultdict(set)
        for path in paths:
            parent, _, name = path.rpartition("/")
            modules_by_folder[f"{self.folder}{self._root}/{parent}"].add(_module_of(name))
        for folder, modules in modules_by_folder.items():
            if not os.path.isdir(folder):
                continue
            for name in os.listdir(folder):
                if name.endswith(".pyc") and _module_of(name) in modules:
                    os.unlink(f"{folder}/{name}")

    def sweep_outside_files(self, stdlib: str) -> list[str]:
        """Delete the bytecode of files outside the environment and the standard library, and return those files.

        Some Python imported them during the trial. We would not notice if they changed before the next.
        """
        imported = []
        for folder, subfolders, names in os.walk(self.folder):
            origin = folder.removeprefix(self.folder)
            subfolders[:] = [name for name in subfolders if f"{origin}/{name}" != self._root]
            if f"{origin}/".startswith(f"{stdlib}/") and not is_in_site_packages(origin):
                continue
            for name in names:
                imported.append(f"{origin}/{_module_of(name)}.py")
                os.unlink(f"{folder}/{name}")
        return imported


def _module_of(file_name: str) -> str:
    """Return `core` for both `core.py` and `core.cpython-312.pyc`."""
    return file_name.split(".")[0]
