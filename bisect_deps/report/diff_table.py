"""What `bisect-deps diff` prints."""

from __future__ import annotations

from bisect_deps.model.diffs import Diff, ListedChange
from bisect_deps.report import words
from bisect_deps.report.text import counted, printable

ABSENT = "-"


def diff_table(diff: Diff) -> str:
    """List the changes in columns, followed by their number, what cannot be searched, and the notes."""
    lines = _rows(diff.changes)
    lines.append(counted(len(diff.changes), "change"))
    lines += [words.difference(each) for each in diff.unsearched]
    lines += [f"note: {note}" for note in diff.notes]
    return printable("\n".join(lines))


def _rows(changes: list[ListedChange]) -> list[str]:
    names = _column([each.package for each in changes])
    good_versions = _column([each.good or ABSENT for each in changes])
    bad_versions = _column([each.bad or ABSENT for each in changes])
    rows = zip(names, good_versions, bad_versions, changes, strict=True)
    return [f"{name}  {good} -> {bad}  {listed.change}" for name, good, bad, listed in rows]


def _column(cells: list[str]) -> list[str]:
    """Pad the cells to the width of the widest."""
    width = max((len(cell) for cell in cells), default=0)
    return [cell.ljust(width) for cell in cells]
