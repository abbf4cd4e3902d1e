"""Why a release broke the canary, for the terminal and for a pull request. All of it is other people's text."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from rich.text import Text

from bisect_deps.model.explanations import Commit, short
from bisect_deps.model.results import Culprit
from bisect_deps.report.markup import bullets, code, fenced, link, prose_with_code
from bisect_deps.report.styles import blank_line, styled
from bisect_deps.report.text import counted

LINES_ON_THE_TERMINAL = 12
HUNKS_IN_A_PULL_REQUEST = 3
_LIKELY_CAUSE = "Likely cause"
_DIFF_STYLES = {"+": "green", "-": "red", "@": "dim"}


def commit_on_terminal(commit: Commit) -> Iterator[Text]:
    yield styled(f"  first bad commit {short(commit.sha)}: {commit.subject}", "bold")
    if commit.url:
        yield styled(f"  {commit.url}")


def on_terminal(culprit: Culprit) -> Iterator[Text]:
    """Show the best hunk, and what the package's authors say. Show nothing if nothing stands out."""
    if not _stands_out(culprit):
        return
    yield styled(_LIKELY_CAUSE, "bold") + styled(" (read from the two releases' files, and not proven)", "dim")
    for hunk in culprit.what_changed[:1]:
        yield styled(f"  {hunk.file}: {hunk.reason}")
        lines = hunk.diff.splitlines()
        for line in lines[:LINES_ON_THE_TERMINAL]:
            yield styled(f"    {line}", _DIFF_STYLES.get(line[:1], ""))
        if rest := lines[LINES_ON_THE_TERMINAL:]:
            yield styled(f"    and {counted(len(rest), 'more line')}; --markdown has them", "dim")
    for remark in _remarks(culprit, quote=_on_one_line):
        yield styled(f"  {remark}")
    if compare := culprit.links.get("compare"):
        label = "All changes" if culprit.commit else "All changes (the tags' names are a guess)"
        yield styled(f"  {label}: {compare}", "dim")
    yield blank_line()


def commit_in_markdown(commit: Commit) -> str:
    name = code(short(commit.sha))
    if commit.url:
        name = link(name, commit.url)
    return f"The first bad commit is {name}: {code(commit.subject)}"


def in_markdown(culprit: Culprit) -> Iterator[str]:
    if not _stands_out(culprit):
        return
    yield f"### {_LIKELY_CAUSE} in {code(culprit.package)}"
    yield "This is read from the two releases' files, and is not proven."
    for hunk in culprit.what_changed[:HUNKS_IN_A_PULL_REQUEST]:
        yield f"{code(hunk.file)}: {prose_with_code(hunk.reason)}"
        yield fenced(hunk.diff.rstrip("\n"), language="diff")
    yield bullets(list(_remarks(culprit, quote=code)))


def _stands_out(culprit: Culprit) -> bool:
    return bool(culprit.what_changed or culprit.moved or culprit.deprecation or culprit.changelog)


def _remarks(culprit: Culprit, quote: Callable[[str], str]) -> Iterator[str]:
    if culprit.moved:
        yield f"{quote(culprit.moved.name)} seems to be {quote(culprit.moved.now)} now"
    if culprit.deprecation:
        yield f"The last good release warned: {quote(culprit.deprecation)}"
    if culprit.changelog:
        yield f"{quote(culprit.changelog.file)} says: {quote(culprit.changelog.text)}"


def _on_one_line(text: str) -> str:
    return " ".join(text.split())
