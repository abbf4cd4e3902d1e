"""The text that the user can paste into the culprit's tracker. Trackers read Markdown."""

from __future__ import annotations

from collections.abc import Iterator

from bisect_deps.model.explanations import Commit, Hunk
from bisect_deps.model.results import Consumer, Culprit, Result
from bisect_deps.report.markup import code, fenced

LONGEST = 6000  # characters, beyond which the fence around the report would clip it
_LONGEST_ERROR = 500
_MOST_LINES_OF_A_HUNK = 30
_LONGEST_LINE = 200


def is_worth_reporting(culprit: Culprit) -> bool:
    """Tell whether the package's authors can be shown two releases, and have not fixed the fault yet."""
    return bool(culprit.named_release and culprit.last_good and not culprit.fixed_in and not culprit.behind)


def bug_report(culprit: Culprit, result: Result) -> str:
    """Write the report. Its parts come in the order of their worth, and one that does not fit is left out whole."""
    report = _failure(culprit, result)
    for part in _evidence(culprit):
        if len(longer := f"{report}\n\n{part}") <= LONGEST:
            report = longer
    return report


def _failure(culprit: Culprit, result: Result) -> str:
    headline = f"{culprit.package} {culprit.named_release} fails where {culprit.last_good} works"
    if result.machine:
        headline += f" on Python {result.machine.python}"
    lines = [f"{headline}:", "", fenced(_clipped(culprit.named_error, _LONGEST_ERROR)), ""]
    if culprit.consumer:
        lines.append(f"It shows through {code(_consumer(culprit.consumer))}.")
    moved = ", ".join([culprit.package, *culprit.moves_with])
    lines.append(f"Only this differs between the two runs: {moved}.")
    return "\n".join(lines)


def _evidence(culprit: Culprit) -> Iterator[str]:
    if culprit.commit:
        yield _commit(culprit.commit)
    if culprit.reproducer:
        yield (
            "This script is the failing check, with the releases that it needs. It has not been run in this form.\n\n"
            + fenced(culprit.reproducer.rstrip())
        )
    for hunk in culprit.what_changed[:1]:
        if culprit.commit or not hunk.is_weak:  # a bystander would send the authors the wrong way
            yield _likely_cause(hunk)
    if culprit.changelog:
        yield f"This entry of {code(culprit.changelog.file)} seems related: {code(culprit.changelog.text)}"


def _commit(commit: Commit) -> str:
    return f"It starts to fail at commit {commit.url or commit.sha}, {code(commit.subject)}."


def _likely_cause(hunk: Hunk) -> str:
    lines = [_clipped(line, _LONGEST_LINE) for line in hunk.diff.rstrip().split("\n")]
    if len(lines) > _MOST_LINES_OF_A_HUNK:
        lines[_MOST_LINES_OF_A_HUNK:] = ["..."]
    diff = fenced("\n".join(lines))
    return f"A likely cause, not proven, is this change to {code(hunk.file)}:\n\n{diff}"


def _consumer(consumer: Consumer) -> str:
    parts = [consumer.package, consumer.version, consumer.file]
    return " ".join(part for part in parts if part)


def _clipped(text: str, longest: int) -> str:
    if len(text) > longest:
        return f"{text[:longest]} ..."
    return text
