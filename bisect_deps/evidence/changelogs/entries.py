"""Cuts a release's section into entries: bullets and paragraphs."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from bisect_deps.evidence.changelogs.sections import RULE

_BULLET = re.compile(r"\s*(?:[-*+•]|\d{1,2}[.)])\s+")
_MARKUP_ONLY = re.compile(r"\s*(?:\.\. |:\w+:(?: |$)|\[[^\]]+\]: |<!--|```)")  # directives, fields, links' targets


@dataclass(frozen=True)
class Entry:
    text: str  # on one line
    heading: str = ""  # the nearest above it, such as "Removed"
    lead: str = ""  # what introduces its list, such as "These names are gone:"


@dataclass
class _Block:
    lines: list[str]
    is_heading: bool = False

    @property
    def is_bullet(self) -> bool:
        return bool(_BULLET.match(self.lines[0]))

    @property
    def indent(self) -> int:
        return len(self.lines[0]) - len(self.lines[0].lstrip())

    @property
    def text(self) -> str:
        words = " ".join(self.lines).split()
        if self.is_bullet or set(words[0]) == {"#"}:
            words = words[1:]
        return " ".join(words)


def entries_in(lines: Sequence[str]) -> Iterator[Entry]:
    heading = ""
    above: list[_Block] = []  # the last block, and those that it is a part of
    for block in _blocks(lines):
        if block.is_heading:
            heading, above = block.text, []
            continue
        above = [other for other in above if _holds(other, block)]
        if block.text:
            yield Entry(block.text, heading, above[-1].text if above else "")
        above.append(block)


def _holds(outer: _Block, inner: _Block) -> bool:
    """Whether the inner block is nested in the outer, or is an item of the list that the outer announces."""
    if outer.is_bullet:
        return outer.indent < inner.indent
    return outer.text.endswith(":") and (inner.is_bullet or outer.indent < inner.indent)


def _blocks(lines: Sequence[str]) -> list[_Block]:
    blocks: list[_Block] = []
    is_open = False  # the next line may go on with the last block
    for line in lines:
        if not line.strip() or _MARKUP_ONLY.match(line):
            is_open = False
        elif RULE.fullmatch(line):
            if is_open and len(blocks[-1].lines) == 1:
                blocks[-1].is_heading = True
            is_open = False
        elif re.match("#+ ", line):
            blocks.append(_Block([line], is_heading=True))
            is_open = False
        elif is_open and not _BULLET.match(line):
            blocks[-1].lines.append(line)
        else:
            blocks.append(_Block([line]))
            is_open = True
    return blocks
