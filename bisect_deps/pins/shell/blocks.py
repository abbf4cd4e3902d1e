"""Follows the shell's keywords and parentheses, to know which blocks a command is in."""

from __future__ import annotations

from bisect_deps.pins.shell.script import Block, Blocks, Kind
from bisect_deps.pins.shell.words import Word

_OPENING = {
    "if": Kind.HEAD,
    "while": Kind.HEAD,
    "until": Kind.HEAD,
    "for": Kind.HEAD,
    "select": Kind.HEAD,
    "case": Kind.PATTERNS,
    "{": Kind.BODY,
}
_CONTINUING = {"then": Kind.BRANCH, "elif": Kind.HEAD, "else": Kind.BRANCH, "do": Kind.BODY}
_CLOSING = ("fi", "done", "esac", "}")


class OpenBlocks:
    def __init__(self, outer: Blocks) -> None:
        self._outer = outer
        self._open: list[Block] = []
        self._parts: list[Block] = []  # all that were ever opened
        self._last_closed: Block | None = None
        self._function = ""  # the name of the function whose body opens next

    @property
    def current(self) -> Blocks:
        return (*self._outer, *self._open)

    @property
    def expects_pattern(self) -> bool:
        return bool(self._open) and self._open[-1].kind is Kind.PATTERNS

    @property
    def takes_statements(self) -> bool:
        return not self._open or self._open[-1].kind not in (Kind.HEAD, Kind.PATTERNS)

    def name_function(self, name: str) -> None:
        self._function = name

    def take_keyword(self, word: Word, *, is_piped: bool = False) -> bool:
        """Take the first word of a command, and say whether it is only a keyword. `for` stays, since it assigns."""
        keyword = word.raw
        if self.expects_pattern and keyword != "esac":
            return False
        if keyword in _OPENING:
            self._push(Block(_OPENING[keyword], word.start, is_piped=is_piped))
            return keyword != "for"
        if keyword in _CONTINUING:
            self._continue_as(_CONTINUING[keyword])
        elif keyword in _CLOSING:
            self._close()
        return keyword in (*_CONTINUING, *_CLOSING, "!")

    def take_operator(self, operator: str, position: int, *, is_conditional: bool) -> None:
        if operator.endswith("("):
            self._push(Block(Kind.PROCESS, position, is_conditional=is_conditional))
        elif operator == ")":
            self._close()
        elif operator.startswith((";;", ";&")):
            self._continue_as(Kind.PATTERNS)

    def open_case_branch(self) -> None:
        self._continue_as(Kind.BRANCH)

    def pipe_last_closed(self) -> None:
        """Note that the output of the block that has just closed goes into a pipe."""
        for block in self._parts:
            if self._last_closed and block.opened_at == self._last_closed.opened_at:
                block.is_piped = True

    def _push(self, block: Block) -> None:
        if self._function:
            is_subshell = block.kind is Kind.PROCESS
            block = Block(Kind.FUNCTION, block.opened_at, self._function, is_piped=is_subshell)
            self._function = ""
        self._open.append(block)
        self._parts.append(block)

    def _continue_as(self, kind: Kind) -> None:
        if self._open:
            previous = self._open.pop()
            self._push(Block(kind, previous.opened_at, is_piped=previous.is_piped))

    def _close(self) -> None:
        if self._open:
            self._last_closed = self._open.pop()
