"""Shell scripts and Dockerfiles: the pin joins the install command, and a guard follows it."""

from __future__ import annotations

import os
import re
import shlex
from dataclasses import dataclass
from itertools import pairwise

from bisect_deps.model.errors import input_error
from bisect_deps.model.packages import normalise
from bisect_deps.pins.editor import Editor, Entry, parse, respecified
from bisect_deps.pins.guard import guard_command
from bisect_deps.pins.shell import Statement, Word, statements

_PIP = re.compile(r"(.*/)?pip[\d.]*|\$\{?\w*PIP\w*\}?")
_TAKES_A_VALUE = re.compile(
    r"-[rceifptCbP]|--(requirements?|constraints?|editable|(extra-|default-)?index(-url|-strategy)?|find-links|python.*"
    r"|target|prefix|root|torch-backend|(no|only)-binary|config-settings?|cache-dir|upgrade-(strategy|package)"
    r"|trusted-host|timeout|retries|progress-bar|root-user-action|link-mode|prerelease|extra|group|resolution|proxy"
    r"|exclude-newer.*|no-build-isolation-package|reinstall-package|overrides?|build-constraints?|platform|cert)"
)
_LIBRARY_PATH = re.compile(r"(DY)?LD_LIBRARY_PATH(\+?=.*)?|ldconfig")
_TOOLING = {"pip", "uv", "setuptools", "wheel"}
_BLOCK_ENDS = ("fi", "done", "esac")


@dataclass(frozen=True)
class Install:
    statement: Statement
    program: list[Word]  # up to and including `install`
    arguments: list[Word]

    def values_of(self, *options: str) -> list[str]:
        words = [
            part
            for word in self.arguments
            for part in (word.spelling.split("=", 1) if word.spelling[:2] == "--" else [word.spelling])
        ]
        return [value for option, value in pairwise(words) if option in options]

    @property
    def entries(self) -> list[Entry]:
        before = [self.program[-1], *self.arguments]
        return [
            Entry(normalise(requirement.name), requirement, word.start, word.end)
            for previous, word in zip(before, self.arguments, strict=False)
            if not _TAKES_A_VALUE.fullmatch(previous.value)
            and previous.spelling not in (">", ">>", "2>")
            and not word.value.endswith((".whl", ".tar.gz"))
            and (requirement := parse(word.value))
        ]

    @property
    def python(self) -> str:
        """The command that starts the interpreter which this installs into."""
        words = [word.spelling for word in self.program]
        pip = next(place for place, word in enumerate(self.program) if _PIP.fullmatch(word.value))
        if words[pip - 1 : pip] == ["-m"] and pip >= 2:
            return words[pip - 2]
        if pip and words[pip - 1].endswith("uv"):
            chosen = "".join(f" --python {each}" for each in self.values_of("-p", "--python"))
            is_system = any(word.value == "--system" for word in self.arguments)
            return "python3" if is_system and not chosen else f"{words[pip - 1]} run --no-project{chosen} python"
        return (
            "python3"
            if words[pip].lstrip("\"'").startswith("$") and "/" not in words[pip]
            else re.sub(r"pip(?=[\d.]*['\"]?$)", "python", words[pip])
        )


def is_dockerfile(text: str) -> bool:
    return bool(re.match(r"(\s*(#.*|ARG .*)\n)*\s*FROM\s", text, re.IGNORECASE))


class ScriptEditor(Editor):
    def _statements(self) -> list[Statement]:
        return list(statements(self.text, is_dockerfile(self.text)))

    def installs(self) -> list[Install]:
        found = []
        for statement in self._statements():
            for command in statement.commands:
                values = [word.value for word in command]
                end = values.index("install") + 1 if "install" in values else 0
                called = [value for value in values[:end][:-1] if value == "-m" or not value.startswith("-")]
                if called and _PIP.fullmatch(called[-1]) and not {"echo", "printf"} & set(called):
                    found.append(Install(statement, command[:end], command[end:]))
        return found

    def entries(self) -> list[Entry]:
        return [entry for install in self.installs() for entry in install.entries]

    def check(self) -> None:
        self.main_install([])

    def requirement_files(self) -> list[str]:
        names = [name.strip("'\"") for install in self.installs() for name in install.values_of("-r", "--requirement")]
        places = [
            (name, str(self.path.parent / name), str(self.path.parent / os.path.basename(name))) for name in names
        ]
        return [found for choices in places if (found := next(filter(os.path.isfile, choices), None))]

    def respell(self, entry: Entry, specifier: str) -> str:
        return shlex.quote(respecified(Word(self.spelling(entry), 0).value, specifier))

    def main_install(self, near: list[str]) -> Install:
        """The last command that names what brings the package in; else the last that installs the project."""

        def relevance(install: Install) -> int:
            names = {entry.name for entry in install.entries}
            if names & set(near):
                return 3
            from_files = install.values_of("-r", "--requirement", "-e") or any(
                each.value[:1] == "." for each in install.arguments
            )
            return 2 if from_files else int(not names <= _TOOLING)

        if not (installs := self.installs()):
            raise input_error(str(self.path), None, "it has no `pip install` or `uv pip install` command to pin in")
        return max(reversed(installs), key=relevance)

    def add(self, requirement: str, *, near: list[str], for_builds: bool) -> str | None:
        position = self.main_install(near).program[-1].end
        self.splice(position, position, f" {shlex.quote(requirement)}")
        return None

    def remove(self, entry: Entry) -> None:
        self.splice(entry.start - (self.text[entry.start - 1] == " "), entry.end, "")

    def _install_of(self, entry: Entry) -> Install:
        return next(
            install for install in self.installs() if any(each.start == entry.start for each in install.arguments)
        )

    def comment_position(self, entry: Entry) -> int:
        return self.line_start(self._install_of(entry).statement.start)

    def guard(self, entry: Entry) -> None:
        install = self._install_of(entry)
        own = install.statement
        # Within a function or branch written on one line, the next line is not reached after the install.
        if own.words[-1] in ("}", *_BLOCK_ENDS) or self.text[own.start : own.end].rstrip().endswith(";;"):
            return
        command = guard_command(install.python, entry, self.path.name)
        anchor = self._guard_anchor(own)
        if command and is_dockerfile(self.text) and not own.in_heredoc:
            sourced = (each for each in own.commands if {".", "source"} & {word.spelling for word in each[:2]})
            command = (
                "RUN "
                + "".join(f". {each[-1].spelling} && " for each in sourced if "activate" in each[-1].spelling)
                + command
            )
        if command:
            indent = min(self.indent_at(own.start), self.indent_at(anchor.start), key=len)
            self.insert_lines(self.line_end(anchor.end), [indent + command])

    def _guard_anchor(self, own: Statement) -> Statement:
        """The last statement that the guard has to follow: a later install, or one that sets the library path."""
        depth, anchor, nested = len(self.indent_at(own.start)), own, False
        installs = {install.statement.start for install in self.installs()}
        for statement in self._statements():
            words, indent = statement.words, len(self.indent_at(statement.start))
            if statement.start <= own.start:
                continue
            leaves = words[0] in ("FROM", "exit", "exec") or (words[0] == "}" and indent < depth)
            if (
                (leaves and indent <= depth)
                or statement.in_heredoc != own.in_heredoc
                or (own.in_heredoc and len(words) == 1 and words[0].isupper())
            ):
                break
            sets_path = any(_LIBRARY_PATH.fullmatch(word) for word in words) and (
                len(words) == 1 or "=" not in words[0]
            )
            if sets_path or (statement.start in installs and depth == 0):
                nested = indent > depth
                anchor = anchor if nested else statement
            elif nested and indent <= depth and words[0] in _BLOCK_ENDS:
                anchor, nested = statement, False
        return anchor
