"""Reads shell into a `Script`, including the shell inside `sh -c`, `$(...)` and the heredoc of a shell."""

from __future__ import annotations

import re
from dataclasses import dataclass

from bisect_deps.pins.shell.blocks import OpenBlocks
from bisect_deps.pins.shell.script import Block, Blocks, Command, Gap, Kind, Script, Stage
from bisect_deps.pins.shell.words import HIDDEN, Quoting, Word, end_of_word, unquoted

HEREDOC = r"""<<-?[ \t]*(?P<delimiter>'[^'\n]+'|"[^"\n]+"|\\?[A-Za-z_][\w.-]*)"""

_TOKEN = re.compile(
    rf"""
      (?P<ignored> [ \t\r]+ | {HIDDEN}+(?!['"$]) | \\\r?\n | \#[^\n]* )
    | (?P<newline> \n )
    | (?P<arithmetic> \(\( [^\n]*? \)\) )
    | (?P<heredoc> {HEREDOC} )
    | (?P<redirection> <<< | &>>? | \d*[<>][>&|]?(?!\() )
    | (?P<function> \( [ \t]* \) )
    | (?P<operator> && | \|\| | ;;&? | ;& | \|& | [<>]?\( | [;&|)] )
    """,
    re.VERBOSE,
)
_SHELL = re.compile(r"(.*/)?(ba|da|z|a)?sh")
_RUNS_A_STRING = re.compile(r"-[a-z]*c[a-z]*")
_CAPTURED = re.compile(r'\w+="?\$\((?P<commands>.*)\)"?', re.DOTALL)
_TESTS = ("[", "[[", "test", "command", "which", "type", "grep", "!")
_PREPARATIONS = re.compile(r"cd|pushd|\.|source|export|mkdir|(.*/)?(uv|pip|python)[\d.]*|")


@dataclass(frozen=True)
class _Heredoc:
    delimiter: str
    words: list[Word]  # of the command that reads it
    blocks: Blocks


def closing_line(text: str, position: int, delimiter: str) -> re.Match[str] | None:
    """Find the line that ends a heredoc."""
    return re.compile(rf"^\t*{re.escape(unquoted(delimiter))}\r?$\n?", re.MULTILINE).search(text, position)


class Scanner:
    """Adds the commands of one stretch of shell to a script. The stretch is given as a word, for its position."""

    def __init__(self, script: Script, source: Word, stage: Stage, outer: Blocks = ()) -> None:
        self._script = script
        self._source = source
        self._text = source.raw
        self._stage = stage
        self._is_outermost = not outer
        self._blocks = OpenBlocks(outer)
        self._position = 0
        self._words: list[Word] = []  # of the command that is being read
        self._chain: list[Command] = []  # the commands before it that `&&`, `||` or `|` join to it
        self._operator = ""  # the one before it
        self._heredocs: list[_Heredoc] = []
        self._is_redirecting = False
        self._is_in_statement = False
        self._is_continued = False

    def scan(self) -> None:
        while self._position < len(self._text):
            token = _TOKEN.match(self._text, self._position)
            kind = token.lastgroup if token else "word"
            if kind not in ("ignored", "newline"):
                self._begin_statement()
            if token:
                self._position = token.end()
                self._take_token(token)
            else:
                self._take_word()
        self._end_line()

    def _begin_statement(self) -> None:
        if self._is_outermost and not self._is_in_statement:
            self._script.statement_starts.append(self._position)
        self._is_in_statement = True
        self._is_continued = False

    def _take_token(self, token: re.Match[str]) -> None:
        kind = token.lastgroup
        if kind == "newline":
            self._end_line()
        elif kind == "heredoc":
            self._heredocs.append(_Heredoc(token["delimiter"], self._words, self._blocks.current))
        elif kind == "redirection":
            self._is_redirecting = True
        elif kind == "function" and self._words:
            self._blocks.name_function(self._words[-1].value)
            self._words = []
            self._is_continued = True
        elif kind == "operator":
            self._take_operator(token[0])

    def _take_word(self) -> None:
        start = self._position
        end = end_of_word(self._text, start)
        if end is None:
            if self._script.unclosed_quote is None:
                self._script.unclosed_quote = self._source.start + start
            end = start + len(self._text[start:].partition("\n")[0])
        self._position = max(end, start + 1)
        word = self._source.part(start, start + len(self._text[start : self._position].rstrip(HIDDEN)))
        if self._is_redirecting:
            self._is_redirecting = False
        elif word.raw == "{" and len(self._words) == 2 and self._words[0].raw == "function":
            self._blocks.name_function(self._words[1].value)
            self._words = []
            self._blocks.take_keyword(word)
        elif self._words or not self._blocks.take_keyword(word, is_piped=self._operator == "|"):
            self._words.append(word)

    def _take_operator(self, operator: str) -> None:
        if self._blocks.expects_pattern:
            self._words = []
            if operator == ")":
                self._blocks.open_case_branch()
            return
        if self._words and self._words[0].raw == "[[" and self._words[-1].raw != "]]":
            return
        if operator == "|" and not self._words:
            self._blocks.pipe_last_closed()
        self._end_command()
        self._blocks.take_operator(operator, self._position, is_conditional=self._is_conditional())
        self._is_continued = operator in ("&&", "||", "|", "|&")
        if not self._is_continued:
            self._chain = []
        self._operator = operator

    def _end_line(self) -> None:
        if not self._is_continued:
            self._end_command()
            self._chain = []
            self._operator = ""
        if not self._read_heredocs() or self._is_continued:
            return
        if self._is_outermost and self._is_in_statement and self._blocks.takes_statements:
            self._script.gaps.append(Gap(self._position, self._blocks.current))
        self._is_in_statement = False

    def _is_conditional(self) -> bool:
        """Say whether the chain so far may keep the next command from running, without failing the script."""
        if self._operator == "||":
            return True
        if self._script.is_dockerfile:
            return any(command.name in _TESTS for command in self._chain)
        return not all(_PREPARATIONS.fullmatch(command.name) for command in self._chain)

    def _end_command(self) -> None:
        words, self._words = self._words, []
        if not words or self._blocks.expects_pattern:
            return
        command = Command(tuple(words), self._blocks.current, self._stage, self._is_conditional())
        if self._operator == "||" and command.name not in ("exit", "return"):
            for earlier in self._chain:
                earlier.is_conditional = True  # the script goes on if it fails
        self._chain.append(command)
        self._script.commands.append(command)
        scan_inside(self._script, command)

    def _read_heredocs(self) -> bool:
        """Read the bodies of the line's heredocs, and say whether each was closed."""
        heredocs, self._heredocs = self._heredocs, []
        for heredoc in heredocs:
            closing = closing_line(self._text, self._position, heredoc.delimiter)
            if not closing:
                self._position = len(self._text)
                return False
            body = self._source.part(self._position, closing.start())
            self._position = closing.end()
            if kind := self._kind_of_shell(heredoc, body):
                block = Block(kind, body.start, is_conditional=False)
                Scanner(self._script, body, self._stage, (*heredoc.blocks, block)).scan()
        return True

    def _kind_of_shell(self, heredoc: _Heredoc, body: Word) -> Kind | None:
        """Return what runs a heredoc as shell, or None if it is data."""
        values = [word.value for word in heredoc.words]
        if not values:  # Docker's `RUN <<EOF`
            is_other_language = body.raw.startswith("#!") and not re.match(r"#!.*sh\b", body.raw)
            if self._script.is_dockerfile and not is_other_language:
                return Kind.PROCESS
            return None
        if _SHELL.fullmatch(values[0]) and not any(value.endswith(".sh") for value in values):
            return Kind.PROCESS
        if any(_SHELL.fullmatch(value) for value in values[1:]) and values[0] not in ("cat", "tee"):
            return Kind.ELSEWHERE
        return None


def scan_inside(script: Script, command: Command) -> None:
    """Read the shell that a command is given as a string, or whose output it assigns."""
    words = command.words
    has_shell = False
    for index, word in enumerate(words):
        source = None
        kind = Kind.PROCESS
        if captured := _CAPTURED.fullmatch(word.raw):
            source = word.part(*captured.span("commands"))
        elif has_shell and word.is_quoted and _RUNS_A_STRING.fullmatch(words[index - 1].value):
            source = _inside_quotes(word)
            if not _SHELL.fullmatch(words[0].value):
                kind = Kind.ELSEWHERE
        has_shell = has_shell or bool(_SHELL.fullmatch(word.value))
        if source and "install" in source.raw and command.name not in ("echo", "printf"):
            block = Block(kind, source.start, is_conditional=command.is_conditional)
            Scanner(script, source, command.stage, (*command.blocks, block)).scan()


def _inside_quotes(word: Word) -> Word | None:
    if word.quoting not in (Quoting.SHELL, Quoting.JSON):  # a third level of quotes is not edited
        return None
    if word.raw.startswith("'"):
        return word.part(1, -1, Quoting.IN_SINGLE_QUOTES)
    unescaped = re.sub(r'\\(["$`\\])', HIDDEN + r"\1", word.raw[1:-1])
    return Word(unescaped, word.start + 1, Quoting.IN_DOUBLE_QUOTES)
