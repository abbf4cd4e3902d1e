"""Shell scripts and Dockerfiles: the pin joins each install that can bring the package in, and a guard follows."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

from bisect_deps.index.resolving import Wanted
from bisect_deps.model.errors import input_error
from bisect_deps.model.pins import Pin
from bisect_deps.pins.editor import Arrival, CannotEdit, Editor, Entry, Guard
from bisect_deps.pins.shell.dockerfile import is_dockerfile
from bisect_deps.pins.shell.entries import Written
from bisect_deps.pins.shell.environment import Environment, NoGuard, environment_of
from bisect_deps.pins.shell.guard import GuardWriter, find_guard, find_opening
from bisect_deps.pins.shell.guard_place import Place, Placer
from bisect_deps.pins.shell.reach import Reach
from bisect_deps.pins.shell.reading import Reading
from bisect_deps.pins.shell.version_check import version_check
from bisect_deps.pins.shell.words import Quoting, spell

_PIP = re.compile(r"""\bpip[\d.]*['"]? """)
_INSTALL = re.compile(r" install\b")
_TRACING = re.compile(r"^(#!.*|[ \t]*set( .*)?|SHELL .*)[ \"](-[a-z]*x|xtrace)", re.MULTILINE)


def _runs_pip(line: str) -> bool:
    """Whether the line holds something like `pip3 --quiet install`, outside a comment."""
    pip = _PIP.search(line.partition("#")[0])
    return bool(pip and _INSTALL.search(line, pip.start()))


class ScriptEditor(Editor):
    rank = 50  # after the formats that may quote a `pip install`
    usual_places: ClassVar[Mapping[str, int]] = {"Dockerfile": 60, "install*.sh": 70, "*/install*.sh": 80, "*.sh": 90}

    def __init__(self, path: Path) -> None:
        # These run pip too, but within a syntax of their own, which an edit would break.
        if path.suffix in (".yml", ".yaml") or path.name == "Makefile":
            raise input_error(
                str(path),
                None,
                "pins go in requirements, pyproject.toml, shell scripts and Dockerfiles; name one of those",
            )
        super().__init__(path)
        self.guard_notes: list[str] = []  # for the user: why a guard, or a part of one, was left out
        self._unread_notes: list[str] = []
        self._latest = Reading(path, self.text, self.text)

    @classmethod
    def recognises(cls, path: Path, text: str) -> bool:
        if path.suffix in (".sh", ".bash") or text.startswith("#!"):
            return True
        return is_dockerfile(text) or any(_runs_pip(line) for line in text.split("\n"))

    @property
    def _reading(self) -> Reading:
        if self._latest.text != self.text:
            self._latest = replace(self._latest, text=self.text)
        return self._latest

    # Reading

    def entries(self) -> list[Entry]:
        by_start = {written.entry.start: written.entry for written in self._reading.written}
        return [by_start[start] for start in sorted(by_start)]

    def includes(self) -> list[Path]:
        return self._files("--requirement", "--constraint")

    def installs(self) -> list[Wanted]:
        installs = [reach.wanted() for reach in self._reading.reaches]
        return list(dict.fromkeys(wanted for wanted in installs if wanted))

    @property
    def declares_dependencies(self) -> bool:
        return bool(self._reading.installs)

    @property
    def names_companions(self) -> bool:
        return True

    @property
    def runs_installs(self) -> bool:
        return True

    @property
    def notes(self) -> list[str]:
        return list(dict.fromkeys([*self._unread_notes, *self.guard_notes]))

    def check(self) -> None:
        quote = self._reading.script.unclosed_quote
        if quote is not None:
            raise CannotEdit(f"{self._line(quote)}: a quote or a parenthesis opens here and is never closed")
        if not self._reading.installs:
            raise CannotEdit(f"{self.path}: it has no `pip install` or `uv pip install` command to pin in")

    def _files(self, *options: str) -> list[Path]:
        reaches = [reach for reach in self._reading.reaches if not reach.why_closed]
        return list(dict.fromkeys(path for reach in reaches for option in options for path in reach.files(option)))

    def _line(self, position: int) -> str:
        return f"{self.path}:{self.line_number(position)}"

    # Editing

    def cover(self, pin: Pin, arrival: Arrival, *, held_elsewhere: bool = False) -> None:
        self.check()
        if arrival.for_builds:
            raise CannotEdit(f"{self.path}: a pin on an install command does not reach the build tool {pin.name}")
        reading = self._reading
        bringing = [reach for reach in reading.reaches if reach.can_bring(arrival.names)]
        joinable = [reach for reach in bringing if not reach.why_not_joined(pin.name)]
        if not joinable and arrival.is_missing:
            joinable = reading.main_installs(pin.name)
        if not joinable:
            raise CannotEdit(self._why_out_of_reach(arrival, bringing))
        lacking = [reach for reach in joinable if not reading.holds(reach, arrival, in_files=held_elsewhere)]
        for reach in lacking:
            self._mind_unread_files(reach, pin)
        joints = [reach.install.joint for reach in lacking]
        for joint in sorted(joints, key=lambda word: word.start, reverse=True):  # so that no edit moves the next
            separator = ", " if joint.quoting is Quoting.JSON else " "
            self.insert(joint.end, separator + spell(str(pin), joint.quoting))

    def _mind_unread_files(self, reach: Reach, pin: Pin) -> None:
        """Note the files that no check of the edit will see. Refuse a floor, since they often pin an older release."""
        for name in reach.unread_files:
            unread = f"{self._line(reach.install.command.start)}: {name} was not found in the project"
            if ">" in pin.specifier:
                raise CannotEdit(f"{unread}, and it may rule out {pin}")
            self._unread_notes.append(f"{unread}, so the edit was checked without it")

    def _why_out_of_reach(self, arrival: Arrival, bringing: Sequence[Reach]) -> str:
        if not bringing:
            return f"{self.path}: none of its installs asks for {' or '.join(sorted(arrival.names))}"
        reach = bringing[-1]
        line = self._line(reach.install.command.start)
        return f"{line}: the install that can bring in {arrival.name} {reach.why_not_joined(arrival.name)}"

    def add(self, pin: Pin, *, near: Sequence[str], for_builds: bool) -> None:
        self.cover(pin, Arrival(pin.name, frozenset(near), for_builds, is_missing=True))

    def remove(self, entry: Entry) -> None:
        word = self._written(entry).argument.word
        before = self.text[: word.start].removesuffix(" ")
        if word.quoting is Quoting.JSON:
            before = before.rstrip().removesuffix(",")
        self.splice(len(before), word.end, "")

    def respell(self, entry: Entry, pin: Pin) -> str:
        written = self._written(entry)
        spelling = written.respell(self.spelling(entry), pin)
        if spelling is None:
            raise CannotEdit(f"{self._line(entry.start)}: {written.variable} holds one version, and cannot say {pin}")
        return spelling

    def rewrite(self, entry: Entry, pin: Pin) -> None:
        """Give the entry the pin. If that allows any release, the commands stop using a version's variable."""
        uses = [written for written in self._reading.written if written.entry.start == entry.start]
        if pin.specifier or pin.url or not uses[0].variable:
            super().rewrite(entry, pin)
            return
        words = {written.argument.word: written for written in uses}
        for word in sorted(words, key=lambda word: word.start, reverse=True):
            self.splice(word.start, word.end, words[word].as_word(pin))

    def comment_position(self, entry: Entry) -> int:
        """Return the start of the outermost statement, since a comment inside it could run, or cut it short."""
        return self.line_start(self._reading.script.statement_start(entry.start))

    def _written(self, entry: Entry) -> Written:
        return next(written for written in self._reading.written if written.entry.start == entry.start)

    # The guard

    def add_guard(self, guard: Guard) -> None:
        name = guard.pin.name
        self.remove_guard(name)
        if not guard.pin.specifier and not guard.pin.url:  # the entry says what was pinned
            specifiers = [str(entry.requirement.specifier) for entry in self.entries() if entry.name == name]
            guard = replace(guard, pin=Pin(name, "".join(specifiers[:1])))
        if not version_check(guard.pin):
            self.guard_notes.append(f"{self.path}: no guard checks the version of {name}, since the pin gives none")
        places = sorted(self._guard_places(guard), key=lambda found: found[0].gap.position, reverse=True)
        for place, environment in places:
            self.insert_lines(place.gap.position, self._guard_lines(guard, environment, place))

    def _guard_places(self, guard: Guard) -> list[tuple[Place, Environment]]:
        """Return where guards go. Installs that end up at one place, in one environment, share a guard."""
        reading = self._reading
        name = guard.pin.name
        places: dict[object, tuple[Place, Environment]] = {}
        for reach in reading.reaches_that_limit(name):
            command = reach.install.command
            try:
                environment = environment_of(reach.install, reading.variables)
                place = Placer(reading.script, reading.installs, environment, name).place_after(command)
            except NoGuard as reason:
                self.guard_notes.append(f"{self._line(command.start)}: no guard for {name}, since the install {reason}")
                continue
            if environment.is_guess or not reading.surely_installs(reach, name):
                place = replace(place, is_sure=False)
            if place.precedes_library_path and guard.command:
                cause = "the script leaves the install's environment before it sets the library path"
                self.guard_notes.append(f"{self._line(command.start)}: the guard runs no command, since {cause}")
            key = (place.gap.position, place.setup, environment.python, environment.search_path)
            if place.is_sure or key not in places:
                places[key] = (place, environment)
        return list(places.values())

    def _guard_lines(self, guard: Guard, environment: Environment, place: Place) -> list[str]:
        if place.precedes_library_path:
            guard = replace(guard, command=None)
        is_docker = is_dockerfile(self.text)
        writer = GuardWriter(
            guard,
            environment,
            place,
            file_name=self.path.name,
            indent="" if is_docker else self.indent_at(place.indent_from),
            is_dockerfile=is_docker,
            shell="bash" if re.match(r"#!.*bash", self.text) else "sh",
            is_traced=bool(_TRACING.search(self.text)),
        )
        return writer.lines()

    def remove_guard(self, name: str) -> None:
        while guard := find_guard(self.text, name):
            self.delete_lines(guard.start(), guard.end() - 1)
        opening = find_opening(self.text, name)
        if opening != -1:
            raise CannotEdit(f"{self._line(opening)}: the guard for {name} has lost its last line; remove it by hand")


EDITOR = ScriptEditor
