"""Splits a shell script or Dockerfile into statements and words, with their positions."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass

_TOKEN = re.compile(
    r"""
      (?P<space> [ \t]+ | \r )
    | (?P<continuation> \\ [ \t]* \r? \n )
    | (?P<comment> \# [^\n]* )
    | (?P<newline> \n )
    | (?P<heredoc> <<-? [ \t]* ['"]? (?P<delimiter> [A-Za-z_]\w* ) ['"]? )
    | (?P<operator> && | \|\| | ;; | <<< | \d?>&\d | [;&|()] )
    | (?P<word> (?:
          ' [^']* '
        | " (?: \\. | [^"\\] )* "
        | \$\( [^()\n]* \)  # $(command)
        | \\ [^\r\n]        # an escaped character
        | [^\s;&|()\\<]
        | < (?!<)           # a redirection that opens no heredoc
      )+ )
    | .
    """,
    re.VERBOSE | re.DOTALL,
)
_CONTINUING_OPERATORS = ("&&", "||", "|")
# Only comments and ARG may come before a Dockerfile's first FROM.
_DOCKERFILE_OPENING = re.compile(r"(\s*(#.*|ARG .*)\n)*\s*FROM\s", re.IGNORECASE)


@dataclass(frozen=True)
class Word:
    spelling: str
    start: int

    @property
    def end(self) -> int:
        return self.start + len(self.spelling)

    @property
    def value(self) -> str:
        return unquoted(self.spelling)


Command = tuple[Word, ...]


@dataclass(frozen=True)
class Statement:
    """A line, with all that continues it."""

    start: int
    end: int
    commands: tuple[Command, ...]  # as operators such as `&&` divide it; some may be empty
    in_heredoc: bool  # of a Dockerfile's RUN, where it is plain shell

    @property
    def words(self) -> list[str]:
        return [word.spelling for command in self.commands for word in command]


def unquoted(spelling: str) -> str:
    """Return a word without its quotes and escapes, or as it is if they do not balance."""
    try:
        return "".join(shlex.split(spelling))
    except ValueError:
        return spelling


def is_dockerfile(text: str) -> bool:
    return bool(_DOCKERFILE_OPENING.match(text))


def split_statements(text: str) -> list[Statement]:
    return list(_Splitter(text).statements())


class _Splitter:
    def __init__(self, text: str) -> None:
        self._text = text
        self._is_dockerfile = is_dockerfile(text)
        self._position = 0
        self._commands: list[list[Word]] = []  # of the statement that is being read
        self._is_continued = False  # a newline does not end that statement yet
        self._heredoc: str | None = None  # the delimiter of a heredoc that it opens
        self._run_heredoc: str | None = None  # the delimiter of the `RUN <<EOF` that it is in

    def statements(self) -> Iterator[Statement]:
        while token := _TOKEN.match(self._text, self._position):
            self._position = token.end()
            if token.lastgroup != "newline":
                self._take(token)
            elif self._commands and not self._is_continued:
                yield self._finish_statement(token.start())
        if self._commands:
            yield self._statement(len(self._text))

    def _take(self, token: re.Match[str]) -> None:
        kind = token.lastgroup
        if kind == "word":
            if not self._commands:
                self._commands.append([])
            self._commands[-1].append(Word(token[0], token.start()))
            self._is_continued = False
        elif kind == "operator" and self._commands:
            self._commands.append([])
            self._is_continued = token[0] in _CONTINUING_OPERATORS
        elif kind == "continuation" and self._is_dockerfile:
            self._is_continued = True  # Docker skips comments and blank lines inside an instruction
        elif kind == "heredoc":
            self._heredoc = token["delimiter"]

    def _statement(self, end: int) -> Statement:
        commands = tuple(tuple(command) for command in self._commands)
        first_word = commands[0][0]
        return Statement(first_word.start, end, commands, in_heredoc=self._run_heredoc is not None)

    def _finish_statement(self, end: int) -> Statement:
        statement = self._statement(end)
        if self._heredoc and self._is_dockerfile and _runs_its_heredoc(statement):
            self._run_heredoc = self._heredoc
        elif self._heredoc:  # any other heredoc is data, and belongs to this statement
            self._position = self._end_of_heredoc(self._heredoc)
            statement = self._statement(self._position)
        if statement.words == [self._run_heredoc]:
            self._run_heredoc = None
        self._commands = []
        self._heredoc = None
        return statement

    def _end_of_heredoc(self, delimiter: str) -> int:
        closing_line = re.compile(rf"^\s*{delimiter}\s*?$", re.MULTILINE)
        if closing := closing_line.search(self._text, self._position):
            return closing.end()
        return len(self._text)


def _runs_its_heredoc(instruction: Statement) -> bool:
    """Say whether this is `RUN <<EOF` or `RUN bash <<EOF`, with or without options such as `--mount`."""
    words = [word.upper() for word in instruction.words if not word.startswith("--")]
    return words in (["RUN"], ["RUN", "BASH"])
