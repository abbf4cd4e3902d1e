"""Has uv resolve requirements, as of an instant."""

from __future__ import annotations

import json
import os
import re
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from bisect_deps.index.interpreter import Interpreter
from bisect_deps.index.replies import Reply
from bisect_deps.index.uv import Uv, timestamp
from bisect_deps.model.errors import BisectError
from bisect_deps.model.packages import Indexes, Package, normalise

# As in "`my_lib-1.0-py3-none-any.whl` is missing an upload date". An sdist's name may have hyphens.
_UNDATED = re.compile(r"`([\w.]+?|[\w.-]+?)-\d[^`]*` is missing an upload date")


class Unresolvable(BisectError):
    """The requirements have no solution at that instant."""


@dataclass(frozen=True)
class Wanted:
    files: tuple[str, ...] = ()
    lines: tuple[str, ...] = ()
    constraints: tuple[str, ...] = ()
    constraint_files: tuple[str, ...] = ()
    extras: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()  # as uv's --group takes them: NAME, or FILE:NAME
    indexes: Indexes = field(default_factory=Indexes)
    all_extras: bool = False
    prerelease: str | None = None  # as uv's --prerelease takes it


def compile_lock(uv: Uv, interpreter: Interpreter, wanted: Wanted, instant: datetime | None) -> str:
    """Return the resolution as the text of a pylock.toml.

    A release that no longer builds is a finding, and no reason to stop, so it is taken as needing nothing.
    """
    unbuildable: list[Package] = []
    while True:
        reply = _compile(uv, interpreter, wanted, instant, unbuildable)
        undated = {normalise(name) for name in _UNDATED.findall(reply.log)}
        name, _, version = (reply.failed_build or "").partition("==")
        if not undated <= uv.undated:
            uv.undated |= undated
        elif reply.ok:
            return reply.stdout
        elif version and Package(name, version) not in unbuildable:
            unbuildable.append(Package(name, version))
        else:
            when = f" as of {timestamp(instant)}" if instant else ""
            what = " ".join([*wanted.files, *wanted.lines[:5]])
            raise Unresolvable(f"cannot resolve {what}{when}:\n{reply.message}")


def _compile(
    uv: Uv, interpreter: Interpreter, wanted: Wanted, instant: datetime | None, unbuildable: Sequence[Package]
) -> Reply:
    arguments = ["pip", "compile", "-", *map(os.path.abspath, wanted.files), "-p", interpreter.executable]
    arguments += ["--format", "pylock.toml", "--no-header"]
    arguments += [f"--group={group}" for group in wanted.groups]
    if wanted.all_extras:
        arguments.append("--all-extras")
    else:
        arguments += [f"--extra={extra}" for extra in wanted.extras]
    if wanted.prerelease:
        arguments.append(f"--prerelease={wanted.prerelease}")
    if instant:
        arguments += ["--exclude-newer", timestamp(instant)]
        arguments += [f"--exclude-newer-package={name}=false" for name in sorted(uv.undated)]
    with tempfile.TemporaryDirectory(prefix="bisect-deps-") as scratch:
        config = Path(scratch, "uv.toml")
        config.write_text("".join(_needs_nothing(package) for package in unbuildable))
        constraints = Path(scratch, "constraints.txt")
        constraints.write_text("\n".join(wanted.constraints))
        arguments += ["--config-file", str(config), "-c", constraints.as_uri()]
        arguments += [f"--constraints={Path(file).absolute().as_uri()}" for file in wanted.constraint_files]
        return uv.run(arguments, uv.access.indexes_for(wanted.indexes), "\n".join(wanted.lines))


def _needs_nothing(package: Package) -> str:
    return f"[[dependency-metadata]]\nname = {json.dumps(package.name)}\nversion = {json.dumps(package.version)}\n"
