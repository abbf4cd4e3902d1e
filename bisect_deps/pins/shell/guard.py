"""The lines that stop an install script when a pin did not hold."""

from __future__ import annotations

import re
import shlex
import textwrap
from dataclasses import dataclass

from bisect_deps.pins.editor import Guard
from bisect_deps.pins.shell.default_guard import inline_code
from bisect_deps.pins.shell.environment import Environment
from bisect_deps.pins.shell.guard_place import Place
from bisect_deps.pins.shell.version_check import version_check
from bisect_deps.pins.shell.words import Word, end_of_word, words_in

_WIDTH = 120
_STEP = "    "
_AROUND_A_LINE = "RUN ; \\"  # the most that a Dockerfile adds to one
# In a statement, a newline is a place to break it, and this is a place to break it inside a word.
_INSIDE_WORD = "\0"

_OPENING = "# bisect-deps guard for {name}: stop here if its pin did not hold."
_CLOSING = "# End of the bisect-deps guard for {name}."
_GUARD = re.compile(
    r"""
      ^[ \t]* \#\ bisect-deps\ guard\ for\ (?P<name>[\w.-]+): .*\n
      (?: (?![ \t]*\#\ bisect-deps) .*\n )*?
      [ \t]* \#\ End\ of\ the\ bisect-deps\ guard\ for\ (?P=name)\.
    | ^[^\#\n] .* \#\ bisect-deps\ guard:\ (?P<name_on_one_line>[\w.-]+) (?=[ \t]*\r?$)  # from earlier releases
    """,
    re.VERBOSE | re.MULTILINE,
)


def find_guard(text: str, name: str) -> re.Match[str] | None:
    """Find one of this package's guards."""
    for guard in _GUARD.finditer(text):
        if name in (guard["name"], guard["name_on_one_line"]):
            return guard
    return None


def find_opening(text: str, name: str) -> int:
    """Return the position of the first line of a guard for this package, or -1."""
    return text.find(_OPENING.format(name=name))


def without_guards(text: str) -> str:
    """Blank out our guards, so that nothing in them is read as the user's. Positions hold."""
    return _GUARD.sub(lambda guard: re.sub(r"[^\r\n]", " ", guard[0]), text)


@dataclass(frozen=True)
class GuardWriter:
    guard: Guard
    environment: Environment
    place: Place
    file_name: str
    indent: str
    is_dockerfile: bool
    shell: str  # runs a command that cannot stand in the script as it is
    is_traced: bool  # by `set -x`, which would print `exit 1` after our message

    def lines(self) -> list[str]:
        """Return the guard, or nothing if there is nothing to check."""
        name = self.guard.pin.name
        checks = self._checks()
        if not checks:
            return []
        if self.place.is_sure:
            statements = [self._lines_of(check, self.indent) for check in checks]
        else:
            probe = f"{self.environment.python} -c\n'import importlib.metadata as m; m.version(\"{name}\")'"
            opening = f"if ({self._after_setup(probe)}) 2>/dev/null; then"
            inside = [self._lines_of(check, self.indent + _STEP) for check in checks]
            statements = [self._lines_of(opening, self.indent), *inside, [self.indent + "fi"]]
        if self.is_dockerfile and self.place.is_sure:
            statements = [_as_run([statement], self.place.run_options) for statement in statements]
        elif self.is_dockerfile:
            statements = [_as_run(statements, self.place.run_options)]
        body = [line for statement in statements for line in statement]
        return [self.indent + _OPENING.format(name=name), *body, self.indent + _CLOSING.format(name=name)]

    @property
    def _room(self) -> int:
        """How much text fits on a line, beside the deepest indent and the punctuation."""
        return max(_WIDTH - len(self.indent) - 2 * len(_STEP) - 16, 30)

    def _checks(self) -> list[str]:
        pin = self.guard.pin
        file_name = re.sub(r"[^\w. -]", "?", self.file_name)
        wanted = pin.name + "".join(pin.specifier.split())
        checks = []
        if statements := version_check(pin):
            code = ";\n".join(statements)
            advice = f"The pin on {pin.name} did not hold: install {wanted} (see {file_name})."
            checks.append(self._or_stop(f"{self.environment.python} -c\n'{code}'", advice))
        if self.guard.command:
            advice = f"The check failed: fix the error above, or reinstall {wanted} (see {file_name})."
            checks.append(self._or_stop(self._users_command(self.guard.command), advice))
        return checks

    def _or_stop(self, command: str, advice: str) -> str:
        prepared = self._after_setup(command)
        starts_a_process = command.startswith((f"{self.environment.python} ", f"{self.shell} "))
        if prepared != command or not starts_a_process:  # so it might change the script's own shell
            prepared = f"( {prepared} )"
        message = "\n".join(f"'{piece}'" for piece in _wrapped(advice, self._room - 12))
        untrace = "set +x; " if self.is_traced else ""
        return f"{prepared} ||\n{{ {untrace}echo {message} >&2; exit 1; }}"

    def _after_setup(self, command: str) -> str:
        steps = [*self.place.setup, self.environment.search_path, command]
        return " &&\n".join(step for step in steps if step)

    def _users_command(self, command: str) -> str:
        """Return the command as it is if it can stand in our line, or else as the argument of a shell."""
        python = self.environment.python
        command = command.strip()
        if _is_one_plain_command(command):
            inline = re.sub(r"^python3?(?= )", lambda _: python, command)
            if len(inline) <= self._room:
                return inline
        if code := inline_code(command):
            return f"{python} -c\n{self._as_word(code)}"
        return f"{self.shell} -c\n{self._as_word(command)}"

    def _as_word(self, text: str) -> str:
        """Quote any text as one word. It holds no newline of its own, which a Dockerfile cannot take."""
        lines = [_INSIDE_WORD.join(self._quoted_pieces(line)) for line in text.split("\n")]
        if len(lines) == 1:
            return lines[0]
        return "\"$(printf '%s\\n'\n" + "\n".join(lines) + ')"'

    def _quoted_pieces(self, line: str) -> list[str]:
        pieces = [""]
        for character in line:
            if len(shlex.quote(pieces[-1] + character)) > self._room:
                pieces.append("")
            pieces[-1] += character
        return [shlex.quote(piece) for piece in pieces]

    def _lines_of(self, statement: str, indent: str) -> list[str]:
        """Break a statement into continued lines. Its first two parts share a line if they fit."""
        first, *rest = statement.split("\n")
        room = _WIDTH - len(indent) - len(_AROUND_A_LINE)
        if rest and first.endswith(" -c") and len(f"{first} {rest[0]}") <= room:
            first += " " + rest.pop(0)
        text = f" \\\n{indent}{_STEP}".join([indent + first, *rest])
        return text.replace(_INSIDE_WORD, "\\\n").split("\n")


def _wrapped(advice: str, width: int) -> list[str]:
    """Break a message that is too long for a line, first at its colon."""
    if len(advice) <= width:
        return [advice]
    problem, _, remedy = advice.partition(": ")
    return [f"{problem}:", *textwrap.wrap(remedy, width, break_on_hyphens=False, break_long_words=False)]


def _is_one_plain_command(command: str) -> bool:
    """Say whether the text is only words, with no operator, comment, line break or open quote."""
    words = [word.raw for word in words_in(Word(command, 0))]
    if " ".join(words) != command or not command.isprintable() or command.endswith("\\"):
        return False
    return all(end_of_word(word, 0) == len(word) for word in words)


def _as_run(statements: list[list[str]], options: tuple[str, ...]) -> list[str]:
    """Return the lines of one Dockerfile instruction that runs the statements."""
    lines: list[str] = []
    for first, *rest in statements:
        if lines:
            lines[-1] += " \\" if lines[-1].endswith("then") else "; \\"
            first = _STEP + first
        lines += [first, *rest]
    lines = [f"{option} \\" for option in options] + lines
    return ["RUN " + lines[0], *lines[1:]]
