"""Compiled requirements, written by `uv pip compile` or by the user's pip-tools, as their header says."""

from __future__ import annotations

import os
import re
from abc import abstractmethod
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from bisect_deps.index.resolving import Unresolvable
from bisect_deps.model.packages import Indexes, Package, normalise
from bisect_deps.pins.checking.tools.header import Header
from bisect_deps.pins.checking.tools.interface import OTHER_INDEX, Locker, Relocked, as_url, hosts_in
from bisect_deps.redaction import without_login
from bisect_deps.snapshots.requirement_lines import NAME

_PIN = re.compile(rf"^({NAME})(?:\[.*?\])?===?([^\s;\\]+)", re.MULTILINE)
_PREAMBLE = re.compile(r"(?:(?:#.*|--(?!editable).*|)\n)*")  # the header, and lines such as `--index-url URL`
_PYTHON_IN_HEADER = re.compile(r"pip-compile with [Pp]ython ([\d.]+\d)")
_INDEX_OPTIONS = ("--index", "--default-index", "--index-url", "--extra-index-url")


@dataclass(frozen=True)
class CompiledLock(Locker):
    header: Header
    folder: Path  # where its command runs
    indexes: Indexes  # those that its sources name

    @property
    def files(self) -> list[Path]:
        return [Path(os.path.abspath(self.folder / file)) for file in self.header.files]

    @property
    def obstacle(self) -> str | None:
        if self.header.unknown:
            return f"its header has an option that bisect-deps does not know, {self.header.unknown[0]}"
        return None

    def relock(self, upgrade: Collection[str]) -> Relocked:
        old = self.read_copy()
        arguments = [self._in_the_copy(source) for source in self.header.sources]
        arguments += [f"{name}={self._in_the_copy(file)}" for name, file in self.header.file_options]
        arguments += [self._unmasked(option) for option in self.header.options]
        arguments += [f"--upgrade-package={name}" for name in sorted(upgrade)]
        self._compile([*arguments, f"--output-file={os.path.relpath(self.lock, self.folder)}"])

        new = self.read_copy()
        # The new preamble would name our options, and perhaps a mirror or a login.
        text = _preamble(old) + new.removeprefix(_preamble(new))
        then, now = _PYTHON_IN_HEADER.findall(old), _PYTHON_IN_HEADER.findall(new)
        if then and now and then != now:
            return Relocked(text, unfit=f"it is for Python {then[0]}, and pip-compile runs on {now[0]} here")
        if hosts_in(text) - hosts_in(old) and "# from " in text:  # annotations that name each package's index
            return Relocked(text, unfit=OTHER_INDEX)
        return Relocked(text)

    def releases(self, text: str) -> frozenset[Package]:
        return frozenset(Package(normalise(name), version) for name, version in _PIN.findall(text))

    @abstractmethod
    def _compile(self, arguments: list[str]) -> None:
        """Run the tool on the copy."""

    def _in_the_copy(self, file: str) -> str:
        """Keep a relative path as it is, since the lock's annotations repeat it."""
        if os.path.isabs(file):
            return str(self.workshop.scratch.copy_of(Path(file)))
        return file

    def _unmasked(self, option: str) -> str:
        """Take a masked login out of an index's URL, so that the tool looks for the real one."""
        if option.partition("=")[0] in _INDEX_OPTIONS and "****" in option:
            return without_login(option)
        return option


class UvCompiled(CompiledLock):
    name = "uv"

    def _compile(self, arguments: list[str]) -> None:
        workshop = self.workshop
        known = workshop.uv.access.plain_indexes_for(self.indexes)
        environ = workshop.environ
        if known.index_url:
            environ["UV_DEFAULT_INDEX"] = known.index_url
        if known.extra_index_urls:
            environ["UV_INDEX"] = " ".join(known.extra_index_urls)
        if any(argument.startswith("--index-url=") for argument in arguments):  # the variable would outrank it
            environ.pop("UV_DEFAULT_INDEX", None)
        arguments = ["pip", "compile", *arguments, "--python", workshop.python.executable]
        arguments += [f"--find-links={as_url(link)}" for link in workshop.uv.access.asked.find_links]
        if known.no_index and "--no-index" not in arguments:
            arguments.append("--no-index")
        reply = workshop.uv.run_with_settings(arguments, workshop.scratch.copy_of(self.folder), environ)
        if not reply.ok:
            reason = workshop.scratch.as_the_users(reply.message.removeprefix("error: "))
            raise Unresolvable(f"uv cannot compile {os.path.relpath(self.lock)}: {reason}")


class PipToolsCompiled(CompiledLock):
    name = "pip-tools"

    @cached_property
    def program(self) -> str | None:
        return self.workshop.find("pip-compile", self.folder)

    @property
    def obstacle(self) -> str | None:
        if not self.program:
            return "pip-tools is not installed"
        return super().obstacle

    def _compile(self, arguments: list[str]) -> None:
        assert self.program
        known = self.workshop.uv.access.plain_indexes_for(Indexes())
        variables = {
            "PIP_NO_INPUT": "1",
            "PIP_INDEX_URL": known.index_url or "",
            "PIP_EXTRA_INDEX_URL": " ".join(known.extra_index_urls),
            "PIP_FIND_LINKS": " ".join(map(as_url, known.find_links)),
            "PIP_NO_INDEX": "1" if known.no_index else "",
        }
        variables = {name: value for name, value in variables.items() if value}
        self.workshop.run([self.program, *arguments], self.folder, variables)


def _preamble(text: str) -> str:
    match = _PREAMBLE.match(text)
    assert match
    return match[0]
