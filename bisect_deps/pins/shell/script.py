"""A script or Dockerfile once it is read: its commands in order, and the blocks that each is in."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import dropwhile

from bisect_deps.pins.shell.words import ASSIGNMENT, Word


class Kind(Enum):
    HEAD = auto()  # what follows `if`, `while` or `for`
    PATTERNS = auto()  # the parts of a `case` that are outside its branches
    BRANCH = auto()
    BODY = auto()  # of a loop, or between braces
    FUNCTION = auto()
    PROCESS = auto()  # a subshell, `sh -c` or a RUN: what it sets is lost when it ends, and `exit` leaves only it
    ELSEWHERE = auto()  # a shell that another program starts, perhaps in a container or as another user


@dataclass(eq=False)
class Block:
    kind: Kind
    opened_at: int  # the branches of one `if` or `case` share this
    name: str = ""  # of a function
    is_conditional: bool = True
    is_piped: bool = False  # so it runs in a subshell, whatever its kind

    @property
    def is_process(self) -> bool:
        return self.is_piped or self.kind in (Kind.PROCESS, Kind.ELSEWHERE)


Blocks = tuple[Block, ...]  # outermost first


def is_within(inner: Blocks, outer: Blocks) -> bool:
    return inner[: len(outer)] == outer


@dataclass(eq=False)
class Stage:
    """A stage of a Dockerfile. A shell script is a single one."""

    name: str = ""
    base: Stage | None = None
    ships: bool = True

    def builds_on(self, other: Stage) -> bool:
        return self is other or (self.base is not None and self.base.builds_on(other))


@dataclass(eq=False)
class Command:
    """A simple command without its redirections, or an instruction of a Dockerfile other than RUN."""

    words: tuple[Word, ...]
    blocks: Blocks
    stage: Stage
    is_conditional: bool = False  # as in `test && command`, or `command || true`

    @property
    def start(self) -> int:
        return self.words[0].start

    @property
    def call(self) -> list[Word]:
        """The words after any assignments."""
        return list(dropwhile(lambda word: ASSIGNMENT.match(word.raw), self.words))

    @property
    def name(self) -> str:
        call = self.call
        return call[0].value if call else ""

    @property
    def spelling(self) -> str:
        return " ".join(word.spelling for word in self.words)

    @property
    def function(self) -> Block | None:
        return next((block for block in reversed(self.blocks) if block.kind is Kind.FUNCTION), None)

    def can_affect(self, later: Command) -> bool:
        """Say whether what this sets can still hold there: no process ends between, and no `else` parts them."""
        if not later.stage.builds_on(self.stage) or self.excludes(later):
            return False
        return all(block in later.blocks for block in self.blocks if block.is_process)

    def excludes(self, other: Command) -> bool:
        """Say whether the two are in different branches of one `if` or `case`."""
        for own, others in zip(self.blocks, other.blocks, strict=False):
            if own is not others:
                return own.opened_at == others.opened_at and own.kind is others.kind is Kind.BRANCH
        return False

    def is_sure_within(self, blocks: Blocks) -> bool:
        """Say whether this runs whenever those blocks do."""
        return not self.is_conditional and all(block in blocks or not block.is_conditional for block in self.blocks)


@dataclass(frozen=True)
class Gap:
    """The start of a line at which a new statement can stand."""

    position: int
    blocks: Blocks


@dataclass
class Script:
    is_dockerfile: bool = False
    commands: list[Command] = field(default_factory=list)
    # Where statements begin that are in no string, heredoc or other statement. A comment can stand above each.
    statement_starts: list[int] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
    unclosed_quote: int | None = None

    def statement_start(self, position: int) -> int:
        return max((start for start in self.statement_starts if start <= position), default=0)
