"""Says whether an install can bring a package in, whether a pin may join it, and what a resolver is asked for it."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from bisect_deps.index.resolving import Wanted
from bisect_deps.model.packages import Indexes, normalise
from bisect_deps.pins.shell.contents import Contents
from bisect_deps.pins.shell.installs import Install
from bisect_deps.pins.shell.locating import Locator
from bisect_deps.pins.shell.targets import is_url, requirement_of, requirement_text, split_extras
from bisect_deps.pins.shell.variables import UNKNOWN, Argument

_INSTALLERS = {"pip", "uv", "setuptools", "wheel"}
# In the name of a variable whose value is not known.
_SUGGESTS_PACKAGES = re.compile(r"pack|pkg|req|dep|wheel|whl|\$\(|`", re.IGNORECASE)
_SUGGESTS_OPTIONS = re.compile(r"flag|opt|arg|index|suffix", re.IGNORECASE)


@dataclass(frozen=True)
class Reach:
    install: Install
    locator: Locator

    def files(self, option: str) -> list[Path]:
        """Return the files of `--requirement` or `--constraint` that can be found."""
        paths = [self._locate(value.text) for value in self.install.values(option)]
        return [path for path in paths if path and path.is_file()]

    @property
    def unread_files(self) -> list[str]:
        """The files of `--requirement` and `--constraint` that cannot be found, as the script spells them."""
        values = [*self.install.values("--requirement"), *self.install.values("--constraint")]
        return [value.word.spelling for value in values if not self._locate(value.text)]

    @cached_property
    def contents(self) -> Contents:
        """All that the install asks for, on its command line and in files."""
        contents = Contents()
        for value in self.install.values("--requirement"):
            contents.read_requirements(self._locate(value.text))
        for path in self.files("--constraint"):
            contents.read_requirements(path, only_constrains=True)
        if self.install.has("--group"):
            contents.is_partly_unknown = True
        for target in self.install.targets:
            self._read_target(target, contents)
        return contents

    def _read_target(self, target: Argument, contents: Contents) -> None:
        if requirement := requirement_of(target):
            contents.names.add(normalise(requirement.name))
        if target.text == UNKNOWN:
            is_alone = len(self.install.targets) == 1 and not self.install.has("--requirement")
            spelling = target.word.spelling
            if is_alone or (_SUGGESTS_PACKAGES.search(spelling) and not _SUGGESTS_OPTIONS.search(spelling)):
                contents.is_partly_unknown = True
        elif not requirement or _is_local_wheel(target):
            contents.read_location(self._locate(split_extras(target.text)[0]))

    def can_bring(self, names: Collection[str]) -> bool:
        return self.contents.is_partly_unknown or bool(self.contents.names.intersection(names))

    @property
    def is_only_installers(self) -> bool:
        return not self.contents.is_partly_unknown and self.contents.names <= _INSTALLERS

    @property
    def why_closed(self) -> str | None:
        """Why none of the install's requirements is edited."""
        if not self.install.command.stage.ships:
            return "is in a stage that the last one does not use"
        if self.install.is_always("--no-index") or self.contents.has_no_index:
            return "uses no index"
        if self.install.is_always("--require-hashes") or self.contents.has_hashes:
            return "requires hashes"
        return None

    def why_not_joined(self, name: str) -> str | None:
        """Return why a pin on this package cannot be added to the command."""
        if self.why_closed:
            return self.why_closed
        if self.install.is_always("--no-deps") and name not in self.contents.names:
            return "installs no dependencies"
        if name in self.contents.locked:
            return f"takes {name} from a generated lock"
        return None

    def wanted(self) -> Wanted | None:
        """Return the install as a resolver is given it, or None if it resolves nothing that we know of."""
        install = self.install
        if not install.command.stage.ships or install.is_always("--no-deps"):
            return None
        if install.is_always("--no-index") or self.contents.has_no_index:
            return None
        lines = {}
        for target in install.targets:
            requirement = requirement_of(target)
            # Of a variable's several values for one package, the last stands for all.
            key = requirement.name if requirement and not target.is_certain else target.text
            if line := self._line_for(target):
                lines[key] = line
        files = self.files("--requirement")
        if not lines and not files:
            return None
        return Wanted(
            files=tuple(str(path.absolute()) for path in files),
            lines=tuple(lines.values()),
            constraint_files=tuple(str(path.absolute()) for path in self.files("--constraint")),
            extras=self._known("--extra"),
            indexes=self._indexes(),
        )

    def _line_for(self, target: Argument) -> str | None:
        if target.is_known and (is_url(target.text) or requirement_text(target) == target.text):
            return target.text
        location, extras = split_extras(target.text)
        path = self._locate(location)
        if not path or UNKNOWN in extras:
            return None
        if path.is_dir() and not any((path / name).is_file() for name in ("pyproject.toml", "setup.py")):
            return None
        return f"{path.absolute()}{extras}"

    def _indexes(self) -> Indexes:
        links = []
        for link in self._known("--find-links"):
            if is_url(link):
                links.append(link)
            elif path := self._locate(link):
                links.append(str(path.absolute()))
        index_url = next(reversed(self._known("--index-url")), None)
        return Indexes(index_url, self._known("--extra-index-url"), tuple(links))

    def _known(self, option: str) -> tuple[str, ...]:
        return tuple(value.text for value in self.install.values(option) if value.is_known)

    def _locate(self, name: str) -> Path | None:
        return self.locator.locate(name, self.install.command)


def _is_local_wheel(target: Argument) -> bool:
    return split_extras(target.text)[0].endswith(".whl") and "://" not in target.text
