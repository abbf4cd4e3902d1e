"""Scripts for the trial's `bin/` that start the user's own runners. A runner that is in the mix replaces its script."""

from __future__ import annotations

import os
import re
import shlex
import shutil

from bisect_deps.index.uv import Uv
from bisect_deps.trials.environment.scripts import uv_shim

_ISOLATED_SHEBANG = re.compile(rb"#!(/.*python[\d.]*) -E\n")  # as pipx writes it


def runner_shims(uv: Uv, search_path: str) -> dict[str, str]:
    """Return the text of each script, by its name. `search_path` is the user's PATH."""
    shims = {}
    if users_uv := _find("uv", search_path):  # the project may require that very version
        shims["uv"] = uv_shim(uv, users_uv)
    for name in "tox", "nox":
        script = _find(name, search_path)
        if script and (python := _python_that_ignores_variables(script)):  # it would not see our hooks
            shims[name] = f'#!/bin/sh\nexec {shlex.join([python, script])} "$@"\n'
    return shims


def _find(name: str, search_path: str) -> str | None:
    found = shutil.which(name, mode=os.R_OK | os.X_OK, path=search_path)
    if not found:
        return None
    return os.path.abspath(found)


def _python_that_ignores_variables(script: str) -> str | None:
    """Return the script's Python, if the script starts it with `-E`."""
    with open(script, "rb") as stream:
        match = _ISOLATED_SHEBANG.match(stream.readline(4096))
    if not match:
        return None
    return os.fsdecode(match[1])
