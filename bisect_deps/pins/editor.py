"""What an editor has to provide. Each module of `editors/` does so for one kind of file."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from packaging.requirements import Requirement

from bisect_deps.index.resolving import Wanted
from bisect_deps.model.errors import BisectError
from bisect_deps.model.packages import TextEnum, normalise
from bisect_deps.model.pins import Pin
from bisect_deps.pins.edited_file import EditedFile
from bisect_deps.pins.requirement_text import respecified, specifier_in
from bisect_deps.pins.specifiers import narrowed


@dataclass(frozen=True)
class Entry:
    """A requirement in the file. Its span holds until the next edit."""

    requirement: Requirement
    start: int
    end: int
    is_constraint: bool = False  # limits a version, and asks for no package
    for_builds: bool = False
    group: str | None = None  # the extra or dependency group that it is in
    text: str = ""  # the requirement as the user spelled it, without the file's own quoting

    @property
    def name(self) -> str:
        return normalise(self.requirement.name)


class Made(TextEnum):
    """What had to be created to hold a pin. The values are stored in its comment."""

    KEY = "key"
    TABLE = "table"


@dataclass(frozen=True)
class Arrival:
    """How a package gets into the environment."""

    name: str
    brought_by: frozenset[str] = frozenset()  # the packages of BAD that require it, directly or through others
    for_builds: bool = False  # it is a build tool
    is_missing: bool = False  # nothing brings it in any more, so the entry itself has to install it
    builds_project: Path | None = None  # the folder of the local project that this tool builds

    @property
    def names(self) -> frozenset[str]:
        """To ask for any of these is to install the package."""
        return self.brought_by | {self.name}


@dataclass(frozen=True)
class Guard:
    """A check that an install script runs, to stop if a pin did not hold."""

    pin: Pin
    command: str | None = None  # the user's own quick check, which runs as well


class CannotEdit(BisectError):
    """The file cannot take this edit. The message says why, with the file and line."""


class Editor(EditedFile, ABC):
    """Knows the syntax of one kind of file. What to write in it is for `edit` to decide."""

    # A file goes to the editor of the lowest rank that recognises it.
    rank: ClassVar[int]

    # Glob patterns for such files in a project, each with its turn in the search for a file to pin in.
    # The patterns of all editors are tried together, lowest turn first.
    usual_places: ClassVar[Mapping[str, int]] = {}

    # The kind of file

    @classmethod
    @abstractmethod
    def recognises(cls, path: Path, text: str) -> bool:
        """Say whether the file is of this kind. The text is empty if the file does not exist."""

    @classmethod
    def possible_locks(cls, path: Path) -> list[Path]:
        """Return where the locks that are generated from this file would be."""
        return [path.with_suffix(".txt"), path.with_suffix(".lock")]

    # Reading

    @abstractmethod
    def entries(self) -> list[Entry]:
        """Return the requirements in the text as it stands."""

    def spelling(self, entry: Entry) -> str:
        return self.text[entry.start : entry.end]

    def way_to(self, folder: Path) -> str | None:
        """Return the path of a folder from the file's own, or None if they are the same."""
        way = os.path.relpath(folder, self.path.absolute().parent)
        return None if way == "." else way

    @property
    def declares_dependencies(self) -> bool:
        """Whether the file has a say in what is installed. If not, it takes a pin only when the user names it."""
        return bool(self.entries())

    @property
    def holds_build_constraints(self) -> bool:
        """Whether a pin in this file can reach the environment in which a package is built."""
        return False

    @property
    def names_companions(self) -> bool:
        """Whether the packages that must move with a pinned one have to be named, since no one resolver sees all."""
        return False

    @property
    def runs_installs(self) -> bool:
        """Whether the file is a script, which can have a guard."""
        return False

    @property
    def builds_a_package(self) -> bool:
        """Whether the file's folder is a project that has to be installed before its tests can import it."""
        return False

    @property
    def notes(self) -> list[str]:
        """What the user should know about the edits so far."""
        return []

    def includes(self) -> list[Path]:
        """Return the other editable files whose entries count together with this one's, such as those of `-r`."""
        return []

    def publishes(self, arrival: Arrival) -> bool:
        """Whether this is a library's metadata, and the package arrives through what the library's users install."""
        return False

    def installs(self) -> list[Wanted]:
        """Return each separate install that the text stands for, as a resolver is given it. Paths are absolute."""
        return [Wanted(files=(str(self.path.absolute()),))]

    def check(self) -> None:
        """Raise BisectError if the file cannot take a pin."""
        self.entries()

    # Editing

    def home_for(self, arrival: Arrival) -> Path:
        """Return the file in which a new entry takes effect: this one, or for example a workspace's root."""
        return self.path

    def cover(self, pin: Pin, arrival: Arrival, *, held_elsewhere: bool = False) -> Made | None:
        """Add an entry wherever the package can arrive and no entry names it. Return what had to be created.

        `held_elsewhere` says that a file in `includes` has an entry for it with no marker. Existing entries are left
        as they are.
        """
        entries = [entry for entry in self.entries() if entry.for_builds == arrival.for_builds]
        own = [entry for entry in entries if entry.name == pin.name]
        if held_elsewhere or any(not entry.requirement.marker for entry in own):
            return None
        may_come_unasked = self.includes() or any(entry.name in arrival.brought_by for entry in entries)
        if own and not may_come_unasked:  # it is installed only where those entries' markers hold
            return None
        near = [] if arrival.is_missing else sorted(arrival.names)
        return self.add(pin, near=near, for_builds=arrival.for_builds)

    @abstractmethod
    def add(self, pin: Pin, *, near: Sequence[str], for_builds: bool) -> Made | None:
        """Add an entry, and return what had to be created to hold it.

        `near` names the packages that bring this one in. If there are none, the entry itself has to install it.
        """

    @abstractmethod
    def remove(self, entry: Entry) -> None:
        """Remove an entry, so that nothing is left of one that `add` wrote."""

    def respell(self, entry: Entry, pin: Pin) -> str:
        """Return the entry's text with the pin's specifier or URL in place of its own."""
        return respecified(self.spelling(entry), pin)

    def rewrite(self, entry: Entry, pin: Pin) -> None:
        """Give the entry the pin's specifier or URL."""
        self.splice(entry.start, entry.end, self.respell(entry, pin))

    def narrow(self, entry: Entry, pin: Pin) -> None:
        """Add the pin's clauses to the entry's own, in the entry's own style."""
        own = specifier_in(entry.text or str(entry.requirement))
        self.rewrite(entry, Pin(pin.name, narrowed(own, pin.specifier)))

    def comment_position(self, entry: Entry) -> int:
        """Return the start of the line above which the entry's comment goes."""
        return self.line_start(entry.start)

    def tidy(self, made: str | None) -> None:
        """Remove what `add` created, if it is empty again."""

    def add_guard(self, guard: Guard) -> None:
        """Check the installed version after the installs that name the guard's package, if the file runs any."""

    def remove_guard(self, name: str) -> None:
        """Remove this package's guard, if it has one."""
