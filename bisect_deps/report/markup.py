"""Pieces of Markdown in which text stays text: it cannot become a heading, an image, HTML or a mention."""

from __future__ import annotations

import re
from collections.abc import Iterable
from urllib.parse import quote

from bisect_deps.report.text import printable

MOST_ROWS = 40  # of a list or table

# In characters.
_LONGEST_SPAN = 500
_LONGEST_URL = 500
_LONGEST_PROSE = 1000
_LONGEST_BLOCK = 6000

_MARKUP_CHARACTER = re.compile(r"[\\`*_\[\]<>|#~&$]")
_ZERO_WIDTH_SPACE = "\u200b"


def code(text: str) -> str:
    """Put the text in a code span, on one line."""
    text = _one_line(_clipped(text, _LONGEST_SPAN))
    ticks = _delimiter_for(text, at_least=1)
    if "`" in text:  # one at either end would run into the delimiter
        text = f" {text} "
    return f"{ticks}{text}{ticks}"


def code_cell(text: str) -> str:
    """Put the text in a code span for a table, where a bare "|" ends the cell even inside a span."""
    return code(text).replace("|", "\\|")


def fenced(text: str, *, language: str = "text") -> str:
    """Put the text in a code block."""
    text = _clipped(text, _LONGEST_BLOCK)
    fence = _delimiter_for(text, at_least=3)
    return f"{fence}{language}\n{text}\n{fence}"


def prose(text: str) -> str:
    """Escape a sentence of our own that has names and versions in it."""
    return _escaped(_one_line(_clipped(text, _LONGEST_PROSE)))


def prose_with_code(text: str) -> str:
    """Escape a sentence of our own, and keep what it has between backticks as code."""
    parts = re.split(r"(?<!`)`([^`]+)`(?!`)", _one_line(_clipped(text, _LONGEST_PROSE)))
    parts[0::2] = map(_escaped, parts[0::2])
    parts[1::2] = map(code, parts[1::2])
    return "".join(parts)


def _escaped(text: str) -> str:
    escaped = _MARKUP_CHARACTER.sub(r"\\\g<0>", text)
    return escaped.replace("@", f"@{_ZERO_WIDTH_SPACE}")  # or GitHub would notify a user of that name


def link(label: str, url: str) -> str:
    """Link our own label to someone else's URL."""
    target = quote(url[:_LONGEST_URL], safe=":/?#=&%+~")
    return f"[{label}]({target})"


def bullets(items: list[str], *, most: int = MOST_ROWS) -> str:
    """Make a list of items that are Markdown already. A long one is cut short, and says so."""
    rows = [f"- {item}" for item in items[:most]]
    if len(items) > most:
        rows.append(f"- and {len(items) - most} more")
    return "\n".join(rows)


def table(headings: list[str], rows: Iterable[list[str]]) -> str:
    """Make a table of cells that are Markdown already."""
    rule = "|" + "---|" * len(headings)
    body = [_table_row(row) for row in rows]
    return "\n".join([_table_row(headings), rule, *body])


def _table_row(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _clipped(text: str, longest: int) -> str:
    if len(text) > longest:
        text = text[:longest] + " ..."
    return printable(text)


def _one_line(text: str) -> str:
    return " ".join(text.split())


def _delimiter_for(text: str, *, at_least: int) -> str:
    """Return a run of backticks that is longer than any in the text, so that the text cannot close it."""
    longest_run = max((len(run) for run in re.findall("`+", text)), default=0)
    return "`" * max(longest_run + 1, at_least)
