"""Has `uv pip compile` resolve one install in the scratch copy, keeping the preferred versions where it may."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from bisect_deps.index.handing_on import combine
from bisect_deps.index.interpreter import Interpreter
from bisect_deps.index.pip_only import Translator
from bisect_deps.index.replies import Reply
from bisect_deps.index.resolving import Unresolvable, Wanted, needing_nothing
from bisect_deps.index.uv import Uv
from bisect_deps.model.errors import BisectError
from bisect_deps.model.packages import Package
from bisect_deps.pins.checking.scratch import Scratch
from bisect_deps.snapshots.opening import open_document
from bisect_deps.snapshots.projects import PROJECT_FILES
from bisect_deps.snapshots.requirements import allows_prereleases
from bisect_deps.snapshots.resolution import read_resolution
from bisect_deps.snapshots.target import Target
from bisect_deps.textfile import parse_toml

_PATH_IN_LOCK = re.compile(r'(?<=\bpath = )"(?:[^"\\]|\\.)*"')


@dataclass(frozen=True)
class Install:
    """One run of an installer. Its paths are the user's."""

    label: str  # as the user knows it, such as "the extra `docs`"
    wanted: Wanted
    folder: Path  # where it runs
    settings: Mapping[str, Any] = field(default_factory=dict)  # as in a uv.toml
    oldest_python: str | None = None  # if set, resolve for this Python and all later ones, on every platform


@dataclass(frozen=True)
class Compiled:
    packages: Mapping[str, Package]  # for the trials' Python
    releases: frozenset[Package]  # for any Python and platform that was resolved for


@dataclass(frozen=True)
class Compiler:
    uv: Uv
    python: Interpreter
    target: Target
    scratch: Scratch
    folder: Path  # for the files that uv is given
    unbuildable: list[Package] = field(default_factory=list)

    def compile(self, install: Install, preferred: Mapping[str, str]) -> Compiled:
        """Resolve an install, or raise Unresolvable. A release that no longer builds is taken as needing nothing."""
        while True:
            reply = self._run(install, preferred)
            if reply.ok:
                return self._read(reply.stdout, install)
            name, _, version = (reply.failed_build or "").partition("==")
            if not version or Package(name, version) in self.unbuildable:
                reason = self.scratch.as_the_users(reply.message.removeprefix("error: "))
                raise Unresolvable(f"uv cannot resolve {install.label}: {reason}")
            self.unbuildable.append(Package(name, version))

    def _run(self, install: Install, preferred: Mapping[str, str]) -> Reply:
        wanted = install.wanted
        arguments = ["pip", "compile", "-", "--no-header", "--python", self.python.executable]
        arguments += ["--output-file", str(self._write("pylock.toml", _as_lock(preferred)))]
        constraints = self.scratch.redirected("\n".join(wanted.constraints))
        arguments += ["--constraints", self._write("constraints.txt", constraints).as_uri()]
        translator = Translator(self.folder)
        for file in wanted.constraint_files:
            copy = translator.readable(self.scratch.copy_of(Path(file)))
            arguments += ["--constraints", copy.as_uri()]  # uv splits a path at spaces
        arguments += [str(translator.readable(self.scratch.copy_of(Path(file)))) for file in wanted.files]
        arguments += [f"--group={group}" for group in wanted.groups]  # of the project in the install's folder
        if any(Path(file).name in PROJECT_FILES for file in wanted.files):
            arguments += [f"--extra={extra}" for extra in wanted.extras]
        prerelease = self.uv.access.prerelease
        if any(self._allows_prereleases(file) for file in wanted.files):
            prerelease = "allow"
        arguments += translator.prerelease_arguments(prerelease)
        if install.oldest_python:
            arguments += ["--universal", "--python-version", install.oldest_python]

        folder = self.scratch.copy_of(install.folder)
        folder.mkdir(parents=True, exist_ok=True)
        lines = self.scratch.redirected("\n".join(wanted.lines))
        settings = combine(install.settings, needing_nothing(self.unbuildable))
        return self.uv.run(arguments, self.uv.access.indexes_for(wanted.indexes), lines, folder, settings)

    def _allows_prereleases(self, file: str) -> bool:
        if file.endswith((".toml", ".py", ".cfg")):
            return False
        try:
            return allows_prereleases(open_document(file), self.target)
        except BisectError:  # uv is the judge of a line that we cannot read
            return False

    def _write(self, name: str, text: str) -> Path:
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text, encoding="utf-8")
        return self.folder / name

    def _read(self, lock: str, install: Install) -> Compiled:
        lock = self.scratch.as_the_users(_PATH_IN_LOCK.sub(self._absolute, lock))
        packages = {}
        for resolved in read_resolution(lock, replace(self.target, extras=(), groups=())):
            package = resolved.package
            if resolved.file_names:  # from an index
                package = Package(package.name, package.version, indexes=install.wanted.indexes)
            packages[package.name] = package
        entries = parse_toml(lock, "uv's resolution").get("packages", [])
        return Compiled(packages, frozenset(Package(entry["name"], entry.get("version", "")) for entry in entries))

    def _absolute(self, quoted_path: re.Match[str]) -> str:
        """Spell out a path that counts from uv's output file."""
        return json.dumps(os.path.abspath(self.folder / json.loads(quoted_path[0])), ensure_ascii=False)


def _as_lock(versions: Mapping[str, str]) -> str:
    """Return a pylock.toml of these versions. uv keeps what it finds in its output file."""
    lines = ['lock-version = "1.0"', 'created-by = "bisect-deps"', "packages = ["]
    for name, version in versions.items():
        lines.append(f"{{ name = {json.dumps(name)}, version = {json.dumps(version)} }},")
    return "\n".join([*lines, "]"])
