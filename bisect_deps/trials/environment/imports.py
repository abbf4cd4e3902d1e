"""Which packages a trial imported, and from where."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from bisect_deps.installs.contents import Contents
from bisect_deps.trials.environment.venv import Venv


@dataclass(frozen=True)
class Imports:
    loaded: list[str] | None
    shadowed: dict[str, str]
    elsewhere: dict[str, str]


def _is_top_level(file: str, relative: str) -> bool:
    return not os.path.exists(file.removesuffix(relative) + "__init__.py")


def read_imports(folder: Path, venv: Venv, stdlib: str, packages: Mapping[str, Contents]) -> Imports:
    """`folder` holds the tracer's lists."""
    lists = [os.fsdecode(file.read_bytes()) for file in folder.iterdir()] if folder.is_dir() else []
    modules = {tuple(line.split("\t", 1)) for text in lists for line in text.split("\n") if "\t" in line}
    inside = {file[len(venv.site) + 1 :] for _, file in modules if file.startswith(venv.site)}
    outside = {
        module: file
        for module, file in modules
        if not file.startswith(venv.root) and ("-packages" in file or not file.startswith(stdlib))
    }
    compiled = {"/".join(file.split("/")[-depth:]): file for file in venv.sweep_bytecode(stdlib) for depth in (1, 2, 3)}
    loaded, shadowed, elsewhere = [], {}, {}
    for name, contents in packages.items():
        if not inside.isdisjoint(contents.files):
            loaded.append(name)
            continue
        for module in contents.main_modules if outside or compiled else ():
            if module in outside:
                shadowed[name] = outside[module]
            elif (file := compiled.get(contents.modules[module])) and _is_top_level(file, contents.modules[module]):
                elsewhere[name] = file
    return Imports(sorted(loaded) if lists else None, shadowed, elsewhere)
