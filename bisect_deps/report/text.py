"""Plain text, and the view of a diff, which is made of nothing else so that `diff` starts quickly."""

from __future__ import annotations

from bisect_deps.model.diffs import Diff, Difference


def printable(text: str) -> str:
    """Other people's text must not steer the terminal."""
    return "".join(each if each.isprintable() or each == "\n" else " " if each == "\t" else "?" for each in text)


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def difference(each: Difference) -> str:
    return f"not searched: {each.what} {each.good or '(absent)'} -> {each.bad or '(absent)'}"


def diff_table(diff: Diff) -> str:
    rows = [(each.package, each.good or "-", each.bad or "-", str(each.change)) for each in diff.changes]
    widths = [max((len(row[column]) for row in rows), default=0) for column in range(3)]
    lines = [f"{name:{widths[0]}}  {good:{widths[1]}} -> {bad:{widths[2]}}  {kind}" for name, good, bad, kind in rows]
    lines += [
        counted(len(rows), "change"),
        *map(difference, diff.unsearched),
        *(f"note: {each}" for each in diff.notes),
    ]
    return printable("\n".join(lines))
