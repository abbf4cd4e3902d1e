"""Chooses the Python that trials run on."""

from __future__ import annotations

import os
import shutil
import sys
from dataclasses import dataclass

from bisect_deps.index import interpreter
from bisect_deps.index.interpreter import Interpreter
from bisect_deps.index.uv import Uv
from bisect_deps.model.errors import BisectError
from bisect_deps.model.options import Options
from bisect_deps.textfile import read_text


@dataclass(frozen=True)
class Pythons:
    trial: Interpreter
    base: Interpreter | None = None  # of --base-env


def find_python(uv: Uv, request: str) -> Interpreter | None:
    """Find a Python by its version, its path, or its environment's folder."""

    def ask_uv(version: str) -> str | None:
        reply = uv.run(["python", "find", "--no-project", version])
        return reply.stdout.strip() if reply.ok else None

    return interpreter.find(request, ask_uv)


def find_recorded_python(uv: Uv, recorded: str) -> Interpreter | None:
    """Find the version that a side ran on, or else another of its minor series."""
    return find_python(uv, recorded) or find_python(uv, ".".join(recorded.split(".")[:2]))


def is_recorded_as(python: Interpreter, recorded: str) -> bool:
    """Whether this is the Python that a side records, be that as 3.12.1 or only as 3.12."""
    return f"{python.version}.".startswith(f"{recorded}.")


def choose_pythons(uv: Uv, options: Options) -> Pythons:
    """Take the Python that the options name, or else the project's, or else our own.

    From here on, uv follows those of the project's sources whose markers hold on that Python.
    """
    pythons = _choose(uv, options)
    uv.access = uv.access.with_sources(pythons.trial.markers, options)
    return pythons


def _choose(uv: Uv, options: Options) -> Pythons:
    asked = _require(uv, options.python) if options.python else None
    if not options.base_env:
        return Pythons(asked or _projects_python(uv) or interpreter.probe(sys.executable))
    # uv would find the interpreter behind a bare name, and miss the environment that the name stands for.
    base = _require(uv, shutil.which(options.base_env) or options.base_env)
    if asked and asked.markers["python_version"] != base.markers["python_version"]:
        raise BisectError(f"--python is {asked.version}, but --base-env is {base.version}; leave --python out")
    return Pythons(base, base)


def _require(uv: Uv, request: str) -> Interpreter:
    found = find_python(uv, request)
    if not found:
        raise BisectError(
            f"Python {request} was not found; give its path, or get it with `uv python install {request}`"
        )
    return found


def _projects_python(uv: Uv) -> Interpreter | None:
    for folder in ".venv", os.environ.get("VIRTUAL_ENV"):
        if folder and os.path.exists(os.path.join(folder, "bin", "python")):
            return find_python(uv, folder)
    if os.path.isfile(".python-version") and (versions := read_text(".python-version").split()):
        return find_python(uv, versions[0])
    return None
