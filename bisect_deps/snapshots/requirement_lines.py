"""The grammar of requirements files: comments, continuations, and options after a requirement.

It works on raw text, so an editor can replace a requirement and leave every other byte as it is.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

NAME = r"[A-Za-z0-9](?:[A-Za-z0-9._-]*[A-Za-z0-9])?"  # of a package, as PEP 508 has it

_COMMENT = re.compile(r"(?:^|\s)#")
_INVISIBLE = re.compile("[\ufeff\u200b]")  # text that was pasted from a web page brings these along
_CONTINUATION = re.compile(r"\\\r?\n")
_OPTIONS = re.compile(r"[ \t](?=--)")
_NAMED_REQUIREMENT = re.compile(
    r"""
    [ \t]*
    ( [A-Za-z0-9] (?: \\\r?\n | [^\r\n] )*? )  # from the name on, across continuations,
    (?<! [ \t] )                               # (looking ahead only once for each run of blanks)
    (?= [ \t]+ (?:\#|--) | [ \t]*\r?$ )        # up to a comment, an option or the end of the line
    """,
    re.VERBOSE | re.MULTILINE,
)


@dataclass(frozen=True)
class LogicalLine:
    """A line that says something, with the lines that continue it.

    `start` and `end` delimit its requirement in the raw text, without the options or comment after it. On a line that
    does not begin with a letter or digit, such as `-r base.txt` or `./lib`, they are equal and `requirement` is empty.
    """

    number: int  # of its first line, from 1
    text: str  # joined, stripped and without comments
    start: int
    end: int
    requirement: str  # the raw text from `start` to `end`, with a space in place of each continuation


def logical_lines(text: str) -> Iterator[LogicalLine]:
    """Yield each line that is neither blank nor only a comment."""
    parts: list[str] = []
    start = offset = 0
    # The added line ends a continuation that the last line leaves open.
    for number, raw in enumerate([*text.split("\n"), ""], 1):
        if not any(parts):
            start = offset
        offset += len(raw) + 1
        code = _without_comment(raw)
        parts.append(code.removesuffix("\\"))
        if code.endswith("\\"):
            continue
        if joined := " ".join(parts).strip():
            yield _logical_line(number - len(parts) + 1, joined, text, start)
        parts = []


def split_options(line: str) -> tuple[str, str]:
    """Split a joined line into its requirement and the options after it, such as `--hash=sha256:...`."""
    if gap := _OPTIONS.search(line):
        return line[: gap.start()].strip(), line[gap.end() :]
    return line.strip(), ""


def _without_comment(raw: str) -> str:
    code = _COMMENT.split(_INVISIBLE.sub("", raw), maxsplit=1)[0]
    return code.replace("\xa0", " ").strip()


def _logical_line(number: int, joined: str, text: str, start: int) -> LogicalLine:
    named = _NAMED_REQUIREMENT.match(text, start)
    if not named:
        return LogicalLine(number, joined, start, start, "")
    return LogicalLine(number, joined, named.start(1), named.end(1), _CONTINUATION.sub(" ", named[1]))
