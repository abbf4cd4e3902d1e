"""What a tool that writes a lock has to provide, and what it is given to work with."""

from __future__ import annotations

import os
import re
import shutil
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

from bisect_deps.index.interpreter import Interpreter
from bisect_deps.index.resolving import Unresolvable
from bisect_deps.index.uv import Uv
from bisect_deps.model.errors import BisectError
from bisect_deps.model.packages import Package, normalise
from bisect_deps.pins.checking.scratch import Scratch
from bisect_deps.redaction import without_login
from bisect_deps.textfile import parse_toml, read_text

OTHER_INDEX = "it names another index than the one in use here"
ABSOLUTE_PATH = "its hash covers a dependency's absolute path, which was checked in a copy"

_LONGEST_REASON = 12  # lines, from the end of a tool's output
_TRACEBACK = re.compile(r"^Traceback \(most recent call last\):\n(?: .*\n)*", re.MULTILINE)
# Variables that would send a tool to another project, lock or environment, or keep it from writing a lock.
_MISLEADING = re.compile(
    r"""
    VIRTUAL_ENV | CONDA_PREFIX | GIT_(DIR|WORK_TREE|INDEX_FILE)
    | UV_(FROZEN|LOCKED|PROJECT|PROJECT_ENVIRONMENT|WORKING_DIR\w*|PYTHON)
    | PDM_(PROJECT|LOCKFILE|FROZEN_LOCKFILE|PYTHON)
    """,
    re.VERBOSE,
)
# How the tools that are written in Python word an outage or a refused login.
_OUTAGE = re.compile(
    r"ConnectError|ConnectionError|Connection refused|All attempts to connect|Max retries exceeded|[Tt]imed out"
    r"|Authorization error|\b(40[13]|429|50\d) (Client Error|Server Error|Unauthorized|Forbidden)|Server error '5"
    r"|too many 50\d error|No space left on device"
)


@dataclass(frozen=True)
class Workshop:
    """Runs tools in the scratch copy."""

    uv: Uv
    python: Interpreter
    scratch: Scratch
    user_environ: Mapping[str, str]
    _versions: dict[str, str] = field(default_factory=dict)

    @property
    def environ(self) -> dict[str, str]:
        """The user's variables, with what their settings say about proxies and certificates."""
        merged = {**self.uv.access.environ, **self.user_environ}
        return {name: value for name, value in merged.items() if not _MISLEADING.fullmatch(name)}

    def find(self, program: str, folder: Path) -> str | None:
        """Look for a program in the project's .venv, and then on the user's PATH."""
        places = [str(folder / ".venv/bin"), self.user_environ.get("PATH", os.defpath)]
        if found := shutil.which(program, path=os.pathsep.join(places)):
            return os.path.abspath(found)
        return None

    def version_of(self, program: str, folder: Path) -> str:
        if program not in self._versions:
            self._versions[program] = self.run([program, "--version"], folder, {})
        return self._versions[program]

    def run(self, command: Sequence[str], folder: Path, variables: Mapping[str, str]) -> str:
        """Run a tool in the copy of a folder and return its output. Raise Unresolvable if it refuses."""
        name = Path(command[0]).name
        try:
            reply = self.uv.run_program(command, self.scratch.copy_of(folder), {**self.environ, **variables})
        except OSError as error:  # such as a script whose interpreter is gone
            raise Unresolvable(f"{name} cannot be run: {error.strerror}") from None
        if reply.ok:
            return reply.stdout
        output = without_login(self.scratch.as_the_users(reply.log.strip() or reply.stdout))
        lines = [line for line in _TRACEBACK.sub("", output).splitlines() if line.strip()]
        reason = "\n".join(lines[-_LONGEST_REASON:])
        if _OUTAGE.search(output):
            raise BisectError(f"{name} cannot use the index:\n{reason}")
        raise Unresolvable(f"{name} cannot resolve the project: {reason}")


@dataclass(frozen=True)
class Relocked:
    text: str
    unfit: str | None = None  # why it cannot replace the user's lock
    note: str | None = None


@dataclass(frozen=True)
class Locker(ABC):
    """One lock of the user's, which need not exist yet, and the tool that writes it."""

    name: ClassVar[str]

    workshop: Workshop
    lock: Path

    @property
    def obstacle(self) -> str | None:
        """Why the tool cannot be run, if it cannot."""
        return None

    @abstractmethod
    def relock(self, upgrade: Collection[str]) -> Relocked:
        """Update the lock's copy, moving only what must move and `upgrade`. Raise Unresolvable if the tool refuses."""

    def releases(self, text: str) -> frozenset[Package]:
        """Return all that a lock holds, for any Python, extra or group."""
        entries = parse_toml(text, self.lock.name).get("package", [])
        return frozenset(Package(normalise(entry["name"]), entry.get("version", "")) for entry in entries)

    @property
    def copy(self) -> Path:
        return self.workshop.scratch.copy_of(self.lock)

    def read_copy(self) -> str:
        """Return the text of the lock's copy, which is empty if there is none."""
        if self.copy.is_file():
            return read_text(self.copy)
        return ""


def as_url(link: str) -> str:
    """Spell a folder as a URL, since tools split a path at its spaces."""
    if "://" in link:
        return link
    return Path(link).as_uri()


def hosts_in(text: str) -> set[str]:
    return set(re.findall(r"https?://([^/\s\"]+)", text))
