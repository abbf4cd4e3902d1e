"""A culprit's releases, drawn side by side for the terminal.

::

    1.0         (3 more)    1.4         1.5
    ok -------- . --------- ok -------- FAIL
    2026-01-05              2026-03-02  2026-03-09
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

from rich.text import Text

from bisect_deps.model.readings import Verdict
from bisect_deps.model.results import TimelineEntry
from bisect_deps.report.styles import VERDICT_STYLES, blank_line, styled

MARKS = {Verdict.PASS: "ok", Verdict.FAIL: "FAIL", Verdict.OTHER_FAILURE: "other", Verdict.SKIP: "skip"}
UNTESTED_MARK = "."
WIDEST_MARK = max(len(mark) for mark in MARKS.values())
INDENT = "  "
GAP = 2  # between columns


@dataclass(frozen=True)
class _Column:
    """One release, or several in a row that were not tested."""

    label: str
    day: str = ""
    verdict: Verdict | None = None

    @property
    def width(self) -> int:
        return max(len(self.label), len(self.day), WIDEST_MARK) + GAP

    @property
    def mark(self) -> Text:
        if self.verdict is None:
            return styled(UNTESTED_MARK, "dim")
        return styled(MARKS[self.verdict], VERDICT_STYLES[self.verdict])


def draw_timeline(entries: list[TimelineEntry], terminal_width: int) -> Iterator[Text]:
    """Yield the lines of the drawing. Releases that do not fit across the terminal go on in another row."""
    columns = _columns(entries)
    if not columns:
        return
    column_width = max(column.width for column in columns)
    columns_in_a_row = max((terminal_width - len(INDENT)) // column_width, 1)
    for start in range(0, len(columns), columns_in_a_row):
        yield from _draw_row(columns[start : start + columns_in_a_row], column_width)


def _columns(entries: list[TimelineEntry]) -> list[_Column]:
    columns = []
    for verdict, group in groupby(entries, key=lambda entry: entry.verdict):
        neighbours = list(group)
        if verdict is None and len(neighbours) > 1:
            columns.append(_Column(f"({len(neighbours)} more)"))
        else:
            columns += [_column_of(entry) for entry in neighbours]
    return columns


def _column_of(entry: TimelineEntry) -> _Column:
    day = f"{entry.published:%Y-%m-%d}" if entry.published else ""
    return _Column(entry.version, day, entry.verdict)


def _draw_row(columns: list[_Column], column_width: int) -> Iterator[Text]:
    labels = [column.label for column in columns]
    days = [column.day for column in columns]
    yield blank_line()
    yield styled(_side_by_side(labels, column_width))
    yield _marks_on_a_line(columns, column_width)
    if any(days):
        yield styled(_side_by_side(days, column_width), "dim")


def _side_by_side(cells: list[str], column_width: int) -> str:
    return INDENT + "".join(cell.ljust(column_width) for cell in cells).rstrip()


def _marks_on_a_line(columns: list[_Column], column_width: int) -> Text:
    *earlier, last = columns
    line = styled(INDENT)
    for column in earlier:
        dashes = "-" * (column_width - len(column.mark) - GAP)
        line += column.mark + styled(f" {dashes} ", "dim")
    return line + last.mark
