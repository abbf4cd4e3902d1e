"""Finds the project's files that a script names. It may run in another folder, or in an image that has copies."""

from __future__ import annotations

import glob
import os
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from bisect_deps.pins.shell.script import Command, Script
from bisect_deps.pins.shell.targets import is_url
from bisect_deps.pins.shell.variables import UNKNOWN, Variables


@dataclass(frozen=True)
class Locator:
    folder: Path  # the script's own
    script: Script
    variables: Variables

    def locate(self, name: str, at: Command) -> Path | None:
        """Return the file or folder that a command means by this name, or None if that cannot be told."""
        if is_url(name) or "*" in name or UNKNOWN in posixpath.basename(name):
            return None
        path = name
        if not name.startswith(("/", UNKNOWN)):
            path = posixpath.join(self._directory(at), name)
        for candidate in self._candidates(path, at):
            for base in self._bases(candidate):
                found = os.path.normpath(base / candidate.rpartition(UNKNOWN)[2].lstrip("/"))
                if os.path.exists(found):
                    return Path(found)
        if not self.script.is_dockerfile and os.path.isabs(path) and os.path.exists(path):
            return Path(path)
        return None

    def _bases(self, path: str) -> list[Path]:
        if UNKNOWN in path or self.script.is_dockerfile:  # such as $(dirname "$0")/requirements.txt
            return [self.folder, Path()]
        return [Path(), self.folder]

    def _candidates(self, path: str, at: Command) -> Iterator[str]:
        if not self.script.is_dockerfile:
            if not path.startswith("/"):
                yield path
            return
        path = posixpath.normpath(posixpath.join("/", path))
        copies = [*self._clones(at), *self._copies(at)]
        for source, destination in reversed(copies):
            if path == destination and not any((base / source).is_file() for base in self._bases(source)):
                yield source
            elif path == posixpath.join(destination, posixpath.basename(source)):
                yield source
                yield posixpath.join(source, posixpath.basename(source))
            elif path == destination:
                yield source
            elif path.startswith(destination.rstrip("/") + "/"):
                yield posixpath.join(source, posixpath.relpath(path, destination))
        if not copies:
            yield posixpath.basename(path)

    def _copies(self, at: Command) -> Iterator[tuple[str, str]]:
        """Yield the source and destination of each copy or mount from the build's context."""
        for command in self._before(at):
            values = [self.variables.texts(word, command)[-1] for word in command.words[1:]]
            if command.name in ("COPY", "ADD") and not any(value.startswith("--from") for value in values):
                paths = [value for value in values if not value.startswith("--")]
                for pattern in paths[:-1]:
                    for source in self._matching(pattern):
                        yield source, self._absolute(paths[-1], command)
            elif command.name == "RUN":
                for value in values:
                    mount = dict(re.findall(r"(\w+)=([^,=]*)(?=,|$)", value))
                    target = mount.get("target") or mount.get("dst")
                    if target and mount.get("type", "bind") == "bind" and "from" not in mount:
                        yield mount.get("source") or mount.get("src", "."), self._absolute(target, command)

    def _matching(self, pattern: str) -> list[str]:
        """Return the sources that a pattern such as `requirements*.txt` stands for."""
        for base in self._bases(pattern):
            if "*" in pattern and (found := glob.glob(pattern.lstrip("/"), root_dir=base)):
                return sorted(found)
        return [pattern]

    def _clones(self, at: Command) -> Iterator[tuple[str, str]]:
        """Yield the source and destination of each `git clone` of this project, as if it were a copy."""
        for command in self.script.commands:
            if command.name == "git" and command.start < at.start and at.stage.builds_on(command.stage):
                arguments = [self.variables.texts(word, command)[-1] for word in command.call[1:]]
                if folder := self._own_clone(arguments):
                    yield ".", self._absolute(folder, command)

    def _own_clone(self, arguments: list[str]) -> str | None:
        """Return the folder that git's arguments clone this project into. Its name tells it from others."""
        urls = [argument for argument in arguments if is_url(argument) or argument.startswith("git@")]
        if "clone" not in arguments or not urls:
            return None
        name = posixpath.basename(urls[0].rstrip("/")).removesuffix(".git")
        if name not in (base.resolve().name for base in self._bases(".")):
            return None
        following = arguments[arguments.index(urls[0]) + 1 :]
        if following and not following[0].startswith("-"):
            return following[0]
        return name

    def _absolute(self, path: str, at: Command) -> str:
        return posixpath.normpath(posixpath.join("/", self._directory(at), path))

    def _directory(self, at: Command) -> str:
        """Return the folder in which a command runs."""
        folders = [""]
        for command in self._before(at):
            arguments = [self.variables.texts(word, command)[-1] for word in command.call[1:2]]
            if command.name == "popd" or (command.name == "cd" and arguments == ["-"]):
                folders = folders[:-1] or [""]
            elif command.name in ("cd", "pushd", "WORKDIR") and arguments:
                folders.append(posixpath.join(folders[-1], arguments[0]))
        return folders[-1]

    def _before(self, at: Command) -> list[Command]:
        return [command for command in self.script.commands if command.start < at.start and command.can_affect(at)]
