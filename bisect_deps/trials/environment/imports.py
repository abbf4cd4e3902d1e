"""Which packages a trial imported, and from where.

There are two witnesses. `tracer.py` lists the modules of each process of the trial's Python as it exits. Bytecode
shows what other Pythons imported, and the imports that failed.
"""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from bisect_deps.installs.contents import Contents

TRACES = ".imports"  # the subfolder of the trial's folder that `tracer.py` writes to
_TRACER_MODULE = "_bisect_deps_tracer"
_DEEPEST_MODULE = 3  # parts in the path of a package's top module, as in `cuda/bindings/__init__.py`


@dataclass(frozen=True)
class Imports:
    """The fields of an observation that have the same names."""

    loaded: list[str] | None
    shadowed: dict[str, str]
    elsewhere: dict[str, str]


@dataclass(frozen=True)
class Places:
    """The folders that a trial is meant to import from."""

    root: str
    site_packages: str
    stdlib: str

    def is_outside(self, file: str) -> bool:
        if file.startswith(self.root):
            return False
        return is_in_site_packages(file) or not file.startswith(self.stdlib)


@dataclass(frozen=True)
class _Module:
    name: str
    file: str


def is_in_site_packages(path: str) -> bool:
    """Whether the path is in a `site-packages` or `dist-packages`, which may lie inside the standard library."""
    return "-packages" in path


def install_tracer(site_packages: str) -> None:
    """Make every Python that uses this site-packages import the tracer as it starts."""
    shutil.copyfile(Path(__file__).with_name("tracer.py"), f"{site_packages}/{_TRACER_MODULE}.py")
    Path(site_packages, f"{_TRACER_MODULE}.pth").write_text(f"import {_TRACER_MODULE}\n")


def discard_traces(trial_folder: Path) -> None:
    """Forget what the trial has imported so far."""
    for trace in (trial_folder / TRACES).glob("*"):
        trace.unlink()


def read_imports(
    trial_folder: Path, places: Places, compiled_files: Iterable[str], packages: Mapping[str, Contents]
) -> Imports:
    """Say of each package where it was imported from. `compiled_files` are the outside files that left bytecode."""
    traces = _read_traces(trial_folder / TRACES)
    modules = _modules_in(traces)
    prefix = f"{places.site_packages}/"
    inside = {module.file.removeprefix(prefix) for module in modules if module.file.startswith(prefix)}
    outside = {module.name: module.file for module in modules if places.is_outside(module.file)}
    compiled = _by_path_ending(compiled_files)

    loaded = []
    shadowed = {}
    elsewhere = {}
    for name, contents in packages.items():
        if not inside.isdisjoint(contents.files):
            loaded.append(name)
        elif outside or compiled:  # finding a package's main modules is slow
            for module in contents.main_modules:
                if module in outside:
                    shadowed[name] = outside[module]
                elif file := _compiled_copy(contents.modules[module], compiled):
                    elsewhere[name] = file
    if not traces:  # no Python of the trial told us anything
        return Imports(None, shadowed, elsewhere)
    return Imports(sorted(loaded), shadowed, elsewhere)


def _read_traces(folder: Path) -> list[str]:
    if not folder.is_dir():
        return []
    return [os.fsdecode(file.read_bytes()) for file in folder.iterdir()]


def _modules_in(traces: list[str]) -> set[_Module]:
    modules = set()
    for trace in traces:
        for line in trace.split("\n"):
            name, tab, file = line.partition("\t")
            if tab:
                modules.add(_Module(name, file))
    return modules


def _by_path_ending(files: Iterable[str]) -> dict[str, str]:
    """Index `/x/lib/core.py` under `core.py`, `lib/core.py` and `x/lib/core.py`."""
    index = {}
    for file in files:
        parts = file.split("/")
        for depth in range(1, _DEEPEST_MODULE + 1):
            index["/".join(parts[-depth:])] = file
    return index


def _compiled_copy(path: str, compiled: Mapping[str, str]) -> str | None:
    """Return the outside file that was imported as the module at this path from site-packages, if there is one."""
    file = compiled.get(path)
    if not file:
        return None
    parent = file.removesuffix(path)
    if os.path.exists(f"{parent}__init__.py"):  # only a namesake, inside some other package
        return None
    return file
