"""Why a release broke the canary, in words and in Markdown. All of it is other people's text."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from bisect_deps.model.explanations import Commit, Hunk, short
from bisect_deps.model.results import Culprit
from bisect_deps.report.markup import bullets, code, fenced, link, prose_with_code

HUNKS_IN_A_PULL_REQUEST = 3
LIKELY_CAUSE = "Likely cause"


def commit_in_markdown(commit: Commit) -> str:
    name = code(short(commit.sha))
    if commit.url:
        name = link(name, commit.url)
    return f"The first bad commit is {name}: {code(commit.subject)}"


def in_markdown(culprit: Culprit) -> Iterator[str]:
    if not stands_out(culprit):
        return
    yield f"### {LIKELY_CAUSE} in {code(culprit.package)}"
    yield "This is read from the two releases' files, and is not proven."
    for hunk in culprit.what_changed[:HUNKS_IN_A_PULL_REQUEST]:
        yield f"{code(hunk.file)}: {prose_with_code(reason_for(hunk))}"
        yield fenced(hunk.diff.rstrip("\n"), language="diff")
    yield bullets(list(remarks(culprit, quote=code)))


def reason_for(hunk: Hunk) -> str:
    if hunk.is_weak:
        return f"{hunk.reason}; the error does not point at it"
    return hunk.reason


def stands_out(culprit: Culprit) -> bool:
    return bool(culprit.what_changed or culprit.moved or culprit.deprecation or culprit.changelog)


def remarks(culprit: Culprit, quote: Callable[[str], str]) -> Iterator[str]:
    if culprit.moved:
        yield f"{quote(culprit.moved.name)} seems to be {quote(culprit.moved.now)} now"
    if culprit.deprecation:
        yield f"The last good release warned: {quote(culprit.deprecation)}"
    if culprit.changelog:
        yield f"{quote(culprit.changelog.file)} says: {quote(culprit.changelog.text)}"
