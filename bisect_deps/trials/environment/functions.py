"""Asks for the list that `function_tracer.py` writes, and cuts it down to what is worth a place in the journal."""

from __future__ import annotations

import shutil
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from bisect_deps.installs.contents import Contents
from bisect_deps.model.functions import MODULE_BODY, MOST_KEPT_OF_AN_IMPORT, Function, FunctionsRun, Occasion
from bisect_deps.trials.environment import function_tracer

_MODULE = "_bisect_deps_functions"
_MOST_KEPT = {  # for each package
    Occasion.CALLED: 100,
    Occasion.REACHED: 300,
    Occasion.COMPILED: 3,
    Occasion.LATER: 30,
    Occasion.IMPORT: MOST_KEPT_OF_AN_IMPORT,
}


def install_function_tracer(site_packages: str) -> None:
    """Make every Python that has `sys.monitoring` start the tracer. An older one never reads its file."""
    shutil.copyfile(function_tracer.__file__, f"{site_packages}/{_MODULE}.py")
    start = f"import sys; hasattr(sys, 'monitoring') and __import__('{_MODULE}').trace()\n"
    Path(site_packages, f"{_MODULE}.pth").write_text(start)


def ask_for_functions(trial_folder: Path) -> None:
    (trial_folder / function_tracer.LIST).touch()


def read_functions(trial_folder: Path, packages: Mapping[str, Contents]) -> FunctionsRun:
    """Return the first functions that each of these packages ran, for each occasion."""
    lines = _distinct_lines(trial_folder / function_tracer.LIST)
    if not lines:
        return {}
    owners = {path: name for name, contents in packages.items() for path in contents.files}
    own_code_ran = function_tracer.OWN_CODE_RAN in lines
    counts: Counter[tuple[str, Occasion]] = Counter()
    kept: dict[str, dict[str, list[str]]] = {}
    for line in lines:
        try:
            word, place, name = line.split("\t")
            occasion = Occasion(word)
        except ValueError:  # it names no function, or a kill tore it
            continue
        function = Function(place, name.partition(".<locals>")[0])  # an inner function is part of the outer one
        if occasion is Occasion.COMPILED:
            function = Function(_file_of(place, packages), MODULE_BODY)
        if occasion is Occasion.LATER and not own_code_ran:
            occasion = Occasion.REACHED
        owner = owners.get(function.path)
        if owner and counts[owner, occasion] < _MOST_KEPT[occasion]:
            names = kept.setdefault(occasion.value, {}).setdefault(function.path, [])
            if function.name not in names:
                names.append(function.name)
                counts[owner, occasion] += 1
    return kept


def _distinct_lines(path: Path) -> list[str]:
    try:
        with path.open(encoding="utf-8", errors="replace") as stream:
            return list(dict.fromkeys(line.removesuffix("\n") for line in stream))
    except OSError:  # none was asked for, or the canary removed it
        return []


def _file_of(module: str, packages: Mapping[str, Contents]) -> str:
    for contents in packages.values():
        if module in contents.modules:
            return contents.modules[module]
    return ""
