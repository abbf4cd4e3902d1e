"""Draws the first bad commit and the likely cause on the terminal."""

from __future__ import annotations

from collections.abc import Iterator

from rich.text import Text

from bisect_deps.model.explanations import Commit, short
from bisect_deps.model.results import Culprit
from bisect_deps.report.explanations import LIKELY_CAUSE, reason_for, remarks, stands_out
from bisect_deps.report.styles import blank_line, styled
from bisect_deps.report.text import counted

MOST_LINES = 12
_DIFF_STYLES = {"+": "green", "-": "red", "@": "dim"}


def draw_commit(commit: Commit) -> Iterator[Text]:
    yield styled(f"  first bad commit {short(commit.sha)}: {commit.subject}", "bold")
    if commit.url:
        yield styled(f"  {commit.url}")


def draw_likely_cause(culprit: Culprit) -> Iterator[Text]:
    """Show the best hunk, and what the package's authors say. Show nothing if nothing stands out."""
    if not stands_out(culprit):
        return
    yield styled(LIKELY_CAUSE, "bold") + styled(" (read from the two releases' files, and not proven)", "dim")
    for hunk in culprit.what_changed[:1]:
        yield styled(f"  {hunk.file}: {reason_for(hunk)}")
        lines = hunk.diff.splitlines()
        for line in lines[:MOST_LINES]:
            yield styled(f"    {line}", _DIFF_STYLES.get(line[:1], ""))
        if rest := lines[MOST_LINES:]:
            yield styled(f"    and {counted(len(rest), 'more line')}; --markdown has them", "dim")
    for remark in remarks(culprit, quote=_on_one_line):
        yield styled(f"  {remark}")
    if compare := culprit.links.get("compare"):
        label = "All changes" if culprit.commit else "All changes (the tags' names are a guess)"
        yield styled(f"  {label}: {compare}", "dim")
    yield blank_line()


def _on_one_line(text: str) -> str:
    return " ".join(text.split())
