"""Resolves requirements with uv, as of an instant."""

from __future__ import annotations

import json
import os
import re
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

from bisect_deps.index.interpreter import Interpreter
from bisect_deps.index.uv import Uv, timestamp
from bisect_deps.model.errors import BisectError
from bisect_deps.model.packages import Indexes, normalise
from bisect_deps.textfile import parse_toml


class Unresolvable(BisectError):
    """The requirements have no solution at that instant."""


@dataclass(frozen=True)
class Wanted:
    files: tuple[str, ...] = ()
    lines: tuple[str, ...] = ()
    constraints: tuple[str, ...] = ()
    extras: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    indexes: Indexes = field(default_factory=Indexes)


class Resolver:
    def __init__(self, uv: Uv, interpreter: Interpreter) -> None:
        self.uv, self.interpreter = uv, interpreter

    def resolve(self, wanted: Wanted, instant: datetime | None) -> dict[str, Any]:
        """The resolution, as a pylock.toml."""
        unbuildable: list[tuple[str, str]] = []
        with tempfile.TemporaryDirectory(prefix="bisect-deps-") as scratch:
            config, constraints = Path(scratch, "uv.toml"), Path(scratch, "constraints.txt")
            constraints.write_text("\n".join(wanted.constraints))
            while True:
                # A release that no longer builds is a finding, not a reason to stop: take it as needing nothing.
                entry = "[[dependency-metadata]]\nname = {}\nversion = {}\n"
                config.write_text("".join(entry.format(*map(json.dumps, each)) for each in unbuildable))
                arguments = [
                    *self._arguments(wanted, instant),
                    "--config-file",
                    str(config),
                    "-c",
                    constraints.as_uri(),
                ]
                reply = self.uv.run(arguments, self.uv.access.indexes_for(wanted.indexes), "\n".join(wanted.lines))
                missing = re.findall(r"`([\w.]+?|[\w.-]+?)-\d[^`]*` is missing an upload date", reply.log)
                name, _, version = (reply.failed_build or "").partition("==")
                if newly_undated := set(map(normalise, missing)) - self.uv.undated:
                    self.uv.undated |= newly_undated
                elif reply.ok:
                    return parse_toml(reply.stdout, "uv's resolution")
                elif version and (name, version) not in unbuildable:
                    unbuildable.append((name, version))
                else:
                    when = f" as of {timestamp(instant)}" if instant else ""
                    what = " ".join([*wanted.files, *wanted.lines[:5]])
                    raise Unresolvable(f"cannot resolve {what}{when}:\n{reply.message}")

    def _arguments(self, wanted: Wanted, instant: datetime | None) -> Sequence[str]:
        arguments = ["pip", "compile", "-", *map(os.path.abspath, wanted.files), "-p", self.interpreter.executable]
        arguments += ["--format", "pylock.toml", "--no-header"]
        for project in (file for file in wanted.files if file.endswith("pyproject.toml")):
            arguments += [f"--extra={extra}" for extra in wanted.extras]
            arguments += [f"--group={project}:{group}" for group in wanted.groups]
        if instant:
            arguments += ["--exclude-newer", timestamp(instant)]
            arguments += [f"--exclude-newer-package={name}=false" for name in sorted(self.uv.undated)]
        return arguments
