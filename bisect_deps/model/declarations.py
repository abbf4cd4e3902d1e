"""What can be said about an option. `options.py` says it for each one."""

from __future__ import annotations

import re
from dataclasses import Field, dataclass, field, replace
from enum import Enum, auto
from pathlib import PurePath
from typing import Any

from bisect_deps.model.errors import BisectError

LARGEST_NUMBER = 1e9


class Command(Enum):
    RUN = "run"
    DIFF = "diff"
    SUSPECTS = "suspects"
    RECHECK = "recheck"
    UPGRADE = "upgrade"


class Section(Enum):
    """The headings of `--help`, in order."""

    CHECK = "The check"
    VERDICT = "The verdict"
    ENVIRONMENT = "The environment"
    SEARCH = "The search"
    STATE = "The journal"
    OUTPUT = "Output"
    RECHECK = "Recheck"


class Kind(Enum):
    FLAG = auto()
    TEXT = auto()
    PATTERN = auto()  # a regular expression
    NUMBER = auto()
    COUNT = auto()  # a whole number
    URL = auto()
    PATH = auto()  # is, or may be, a path that counts from the current directory
    OUTPUT = auto()  # a file that we write, or "-" for stdout


class Family(Enum):
    """Options that say one thing between them. Giving one replaces the defaults and recorded values of them all."""

    CHECK = auto()
    INDEX = auto()


@dataclass(frozen=True)
class Declaration:
    section: Section
    metavar: str | None
    help: str
    kind: Kind = Kind.TEXT
    many: bool = False  # may be given several times
    choices: tuple[str, ...] = ()
    short: str | None = None
    commands: tuple[Command, ...] = (Command.RUN, Command.RECHECK, Command.UPGRADE)
    recorded: bool = False  # a pin's comment stores it, so that `recheck` can repeat the check
    shapes_answer: bool = True  # belongs in the command that reproduces a result
    family: Family | None = None
    name: str = ""  # taken from the field of `Options`

    @staticmethod
    def of(declared: Field[Any]) -> Declaration:
        declaration: Declaration = declared.metadata["declaration"]
        return replace(declaration, name=declared.name)

    @property
    def key(self) -> str:
        """The name as pyproject.toml and a pin's comment spell it."""
        return self.name.replace("_", "-")

    @property
    def flag(self) -> str:
        return f"--{self.key}"

    @property
    def default(self) -> object:
        if self.many:
            return ()
        if self.kind is Kind.FLAG:
            return False
        return None

    def tidy(self, value: Any) -> object:
        """Turn paths into text, and the one or several values of a repeatable option into a tuple."""
        if self.many and isinstance(value, str | PurePath):
            return (str(value),)
        if self.many:
            return tuple(str(each) for each in value)
        if isinstance(value, PurePath):
            return str(value)
        return value

    def check(self, value: Any) -> None:
        """Raise BisectError unless the option can take this value."""
        if self.kind is Kind.PATTERN:
            try:
                re.compile(value)
            except re.error as error:
                raise BisectError(f"{self.flag} is not a regular expression: {error}") from None
        if self.kind in (Kind.NUMBER, Kind.COUNT) and not 0 < value < LARGEST_NUMBER:
            raise BisectError(f"{self.flag} must be a positive number")
        if self.choices and value not in self.choices:
            raise BisectError(f"{self.flag} must be {' or '.join(self.choices)}")


def option(section: Section, metavar: str | None, help: str, **traits: Any) -> Any:
    """Declare a field of `Options`. The traits are fields of `Declaration`."""
    declaration = Declaration(section, metavar, help, **traits)
    return field(default=declaration.default, metadata={"declaration": declaration})


def flag(section: Section, help: str, **traits: Any) -> Any:
    """Declare a field of `Options` that takes no value."""
    return option(section, None, help, kind=Kind.FLAG, **traits)
