"""The `pip install` and `uv pip install` commands of a script."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum, auto
from itertools import pairwise

from bisect_deps.pins.editor import Entry
from bisect_deps.pins.requirement_text import parse_requirement
from bisect_deps.pins.shell.statements import Command, Statement, Word

# Such as pip, /opt/venv/bin/pip3.12 or ${PIP_CMD}.
_PIP = re.compile(r"(.*/)?pip[\d.]*|\$\{?\w*PIP\w*\}?")
# The last "pip" in "/opt/pip/bin/pip3.12".
_PIP_IN_FILE_NAME = re.compile(r"""pip(?=[\d.]*['"]?$)""")
_OPTION_WITH_VALUE = re.compile(
    r"""
    -[rceifptCbP] | --(
        # what to install
        requirements? | constraints? | build-constraints? | overrides? | editable | extra | group
        # from where
        | (extra-|default-)?index(-url|-strategy)? | find-links | torch-backend
        | trusted-host | proxy | cert | timeout | retries
        # which releases
        | (no|only)-binary | upgrade-(strategy|package) | reinstall-package
        | prerelease | resolution | exclude-newer.* | platform
        # to where, and how
        | python.* | target | prefix | root | cache-dir | link-mode
        | config-settings? | no-build-isolation-package | progress-bar | root-user-action
    )
    """,
    re.VERBOSE,
)
_REDIRECTIONS = (">", ">>", "2>")
_ARCHIVES = (".whl", ".tar.gz")
_PRINTERS = {"echo", "printf"}
_INSTALLER_PACKAGES = {"pip", "uv", "setuptools", "wheel"}


@dataclass(frozen=True)
class Install:
    statement: Statement
    program: Command  # up to and including `install`
    arguments: Command

    @property
    def entries(self) -> list[Entry]:
        entries = []
        for previous, word in pairwise([self.program[-1], *self.arguments]):
            if _takes_the_next_word(previous) or word.value.endswith(_ARCHIVES):
                continue
            if requirement := parse_requirement(word.value):
                entries.append(Entry(requirement, word.start, word.end))
        return entries

    @property
    def requirement_files(self) -> list[str]:
        return [name.strip("'\"") for name in self.values_of("-r", "--requirement")]

    @property
    def installs_project(self) -> bool:
        """Whether it installs from a requirements file or a local folder."""
        if self.requirement_files or self.values_of("-e"):
            return True
        return any(word.value.startswith(".") for word in self.arguments)

    @property
    def python(self) -> str:
        """The command that starts the interpreter which this installs into."""
        index = next(index for index, word in enumerate(self.program) if _PIP.fullmatch(word.value))
        pip = self.program[index].spelling
        before = [word.spelling for word in self.program[:index]]
        if len(before) >= 2 and before[-1] == "-m":
            return before[-2]
        if before and before[-1].endswith("uv"):
            return self._python_of_uv(before[-1])
        is_variable = pip.lstrip("\"'").startswith("$") and "/" not in pip
        if is_variable:
            return "python3"
        return _PIP_IN_FILE_NAME.sub("python", pip)

    def values_of(self, *options: str) -> list[str]:
        """Return the values that these options are given, as they are spelled."""
        words = []
        for word in self.arguments:
            if word.spelling.startswith("--"):
                words += word.spelling.split("=", 1)
            else:
                words.append(word.spelling)
        return [value for option, value in pairwise(words) if option in options]

    def _python_of_uv(self, uv: str) -> str:
        chosen = [f"--python {python}" for python in self.values_of("-p", "--python")]
        is_system = any(word.value == "--system" for word in self.arguments)
        if is_system and not chosen:
            return "python3"
        return " ".join([uv, "run", "--no-project", *chosen, "python"])


def _takes_the_next_word(word: Word) -> bool:
    return word.spelling in _REDIRECTIONS or bool(_OPTION_WITH_VALUE.fullmatch(word.value))


def find_installs(statements: Iterable[Statement]) -> list[Install]:
    installs = []
    for statement in statements:
        for command in statement.commands:
            values = [word.value for word in command]
            if "install" not in values:
                continue
            index = values.index("install")
            if _calls_pip(values[:index]):
                installs.append(Install(statement, command[: index + 1], command[index + 1 :]))
    return installs


def _calls_pip(words: Sequence[str]) -> bool:
    """Say whether the words before `install` run pip, rather than another program or one that prints them."""
    without_options = [word for word in words if word == "-m" or not word.startswith("-")]
    if not without_options or _PRINTERS.intersection(without_options):
        return False
    return bool(_PIP.fullmatch(without_options[-1]))


class _Relevance(IntEnum):
    """How likely an install is to bring in the package that is to be pinned, least likely first."""

    INSTALLERS_ONLY = auto()
    OTHER_PACKAGES = auto()
    THE_PROJECT = auto()
    WHAT_BRINGS_IT_IN = auto()


def most_relevant(installs: Sequence[Install], near: Sequence[str]) -> Install:
    """Return the install for a new pin to join: of those that are equally relevant, the last."""
    return max(reversed(installs), key=lambda install: _relevance(install, near))


def _relevance(install: Install, near: Sequence[str]) -> _Relevance:
    names = {entry.name for entry in install.entries}
    if names.intersection(near):
        return _Relevance.WHAT_BRINGS_IT_IN
    if install.installs_project:
        return _Relevance.THE_PROJECT
    if names - _INSTALLER_PACKAGES:
        return _Relevance.OTHER_PACKAGES
    return _Relevance.INSTALLERS_ONLY
