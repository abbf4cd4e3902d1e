"""All that is known about one text of a script. An edit makes a new reading."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from bisect_deps.pins.comment import MARKER
from bisect_deps.pins.editor import Arrival
from bisect_deps.pins.shell.dockerfile import is_dockerfile, read_dockerfile
from bisect_deps.pins.shell.entries import Written, written_in
from bisect_deps.pins.shell.guard import without_guards
from bisect_deps.pins.shell.installs import Install, find_installs
from bisect_deps.pins.shell.locating import Locator
from bisect_deps.pins.shell.reach import Reach
from bisect_deps.pins.shell.scanner import Scanner
from bisect_deps.pins.shell.script import Script, Stage
from bisect_deps.pins.shell.variables import Variables
from bisect_deps.pins.shell.words import Word


@dataclass(frozen=True)
class Reading:
    path: Path
    text: str
    opened_text: str  # before any edit

    @cached_property
    def script(self) -> Script:
        text = without_guards(self.text)
        if is_dockerfile(text):
            return read_dockerfile(text)
        script = Script()
        Scanner(script, Word(text, 0), Stage()).scan()
        return script

    @cached_property
    def variables(self) -> Variables:
        return Variables(self.script)

    @cached_property
    def installs(self) -> list[Install]:
        return find_installs(self.script, self.variables)

    @cached_property
    def reaches(self) -> list[Reach]:
        locator = Locator(self.path.parent, self.script, self.variables)
        return [Reach(install, locator) for install in self.installs]

    @cached_property
    def written(self) -> list[Written]:
        """The entries that may be edited, once for each install that is given them."""
        texts = [without_guards(self.opened_text), without_guards(self.text)]
        reaches = [reach for reach in self.reaches if not reach.why_closed or self._had_a_pin(reach.install)]
        return [written for reach in reaches for written in written_in(reach.install, self.variables, texts)]

    def _had_a_pin(self, install: Install) -> bool:
        """Say whether a pin's record stood above the install. Earlier releases joined installs that we now leave."""
        first_line = self.text[self.text.rfind("\n", 0, install.joint.start) + 1 : install.joint.end]
        lines = self.opened_text.splitlines()
        below_records = [lines[index + 1] for index, line in enumerate(lines[:-1]) if line.lstrip().startswith(MARKER)]
        statement = self.text[self.script.statement_start(install.joint.start) : install.joint.end]
        openings = (first_line.strip(), statement.splitlines()[0].strip())
        return any(line.strip().startswith(openings) for line in below_records)

    def _naming(self, reach: Reach, name: str) -> list[Written]:
        return [each for each in self.written if each.install is reach.install and each.entry.name == name]

    def _always_names(self, reach: Reach, name: str) -> bool:
        for written in self._naming(reach, name):
            argument = written.argument
            is_on_command = argument.command is reach.install.command and argument.word.value.lower().startswith(name)
            if (argument.is_certain or is_on_command) and not written.entry.requirement.marker:
                return True
        return False

    def holds(self, reach: Reach, arrival: Arrival, *, in_files: bool) -> bool:
        """Say whether the package's entries already limit it on every way that it can take into this install."""
        name = arrival.name
        if self._always_names(reach, name):
            return True
        if in_files and name in reach.contents.held and (name in reach.contents.names or not arrival.is_missing):
            return True
        has_other_way = reach.can_bring(arrival.brought_by - {name}) and not reach.install.is_always("--no-deps")
        return bool(self._naming(reach, name)) and not has_other_way

    def surely_installs(self, reach: Reach, name: str) -> bool:
        return self._always_names(reach, name) or name in reach.contents.held & reach.contents.names

    def reaches_that_limit(self, name: str) -> list[Reach]:
        """Return the installs that have an entry for the package, on the command or in one of their files."""
        reaches = [reach for reach in self.reaches if not reach.why_closed]
        return [reach for reach in reaches if self._naming(reach, name) or name in reach.contents.held]

    def main_installs(self, name: str) -> list[Reach]:
        """Return the install that a package joins if nothing brings it in, and those in the other branches."""
        joinable = [reach for reach in self.reaches if not reach.why_not_joined(name) and not reach.is_only_installers]
        if not joinable:
            return []
        main = max(reversed(joinable), key=_importance)
        return [reach for reach in joinable if reach is main or reach.install.command.excludes(main.install.command)]


def _importance(reach: Reach) -> tuple[bool, bool, int]:
    """Rank an install that always runs first, then one of the project or its files, then the largest."""
    is_project = reach.contents.is_partly_unknown or reach.install.has("--requirement")
    return reach.install.command.is_sure_within(()), is_project, len(reach.contents.names)
