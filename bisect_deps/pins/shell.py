"""Splits a shell script or Dockerfile into statements and words, with their positions."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field

_TOKEN = re.compile(
    r"""(?P<space>[ \t]+|\r)
    |(?P<continuation>\\[ \t]*\r?\n)
    |(?P<comment>\#[^\n]*)
    |(?P<newline>\n)
    |(?P<heredoc><<-?[ \t]*['"]?(?P<delimiter>[A-Za-z_]\w*)['"]?)
    |(?P<operator>&&|\|\||;;|<<<|\d?>&\d|[;&|()])
    |(?P<word>(?:'[^']*'|"(?:\\.|[^"\\])*"|\$\([^()\n]*\)|\\[^\r\n]|[^\s;&|()\\<]|<(?!<))+)
    |.""",
    re.VERBOSE | re.DOTALL,
)


@dataclass(frozen=True)
class Word:
    spelling: str
    start: int

    @property
    def end(self) -> int:
        return self.start + len(self.spelling)

    @property
    def value(self) -> str:
        try:
            return "".join(shlex.split(self.spelling))
        except ValueError:
            return self.spelling


@dataclass
class Statement:
    """A line, with all that continues it."""

    start: int
    end: int = 0
    commands: list[list[Word]] = field(default_factory=lambda: [[]])
    in_heredoc: bool = False  # of a Dockerfile's RUN, where it is plain shell

    @property
    def words(self) -> list[str]:
        return [word.spelling for command in self.commands for word in command]


def statements(text: str, docker: bool) -> Iterator[Statement]:
    position, current, continued = 0, None, False
    heredoc: str | None = None
    script_ends: str | None = None
    while token := _TOKEN.match(text, position):
        position, kind = token.end(), token.lastgroup
        if kind == "newline" and current and not continued:
            current.end = token.start()
            if (
                heredoc
                and docker
                and [word.upper() for word in current.words if word[:2] != "--"] in (["RUN"], ["RUN", "BASH"])
            ):
                script_ends = heredoc
            elif heredoc:
                closing = re.compile(rf"(?m)^\s*{heredoc}\s*?$").search(text, position)
                position = current.end = closing.end() if closing else len(text)
            script_ends = None if current.words == [script_ends] else script_ends
            yield current
            current, heredoc = None, None
        elif kind == "word":
            current = current or Statement(token.start(), in_heredoc=bool(script_ends))
            current.commands[-1].append(Word(token[0], token.start()))
            continued = False
        elif kind == "operator" and current:
            current.commands.append([])
            continued = token[0] in ("&&", "||", "|")
        elif kind == "continuation":
            continued = continued or docker  # Docker skips comments and blank lines inside an instruction
        elif kind == "heredoc":
            heredoc = token["delimiter"]
    if current:
        current.end = len(text)
        yield current
