"""A pull request's body. Whatever we did not write ourselves stands in code spans or fences, where it stays text.

Each section yields blocks, such as a heading, a paragraph or a table.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

from bisect_deps.model.results import (
    CheckedPin,
    Culprit,
    Fix,
    Machine,
    Outcome,
    PinStatus,
    Recheck,
    Result,
    Upgrade,
)
from bisect_deps.report import explanations, fixes, upgrades, words
from bisect_deps.report.bug_report import bug_report, is_worth_reporting
from bisect_deps.report.markup import MOST_ROWS, bullets, code, code_cell, fenced, link, prose, prose_with_code, table
from bisect_deps.report.text import counted

MOST_BYTES = 60_000  # GitHub takes 65,536 characters
MOST_TESTS = 10
_LINK_LABELS = {"release": "download", "compare": "all changes"}


def to_markdown(answer: Result | Recheck) -> str:
    if isinstance(answer, Recheck):
        return _as_much_as_fits(_recheck(answer))
    return _as_much_as_fits(_result(answer))


def _as_much_as_fits(blocks: Iterable[str]) -> str:
    """Join the blocks up to the limit. Only whole ones are taken, so that no fence is left open."""
    body = ""
    for block in blocks:
        if not block:
            continue
        if len((body + block).encode()) > MOST_BYTES:
            return body + "The rest did not fit; the JSON report has it all.\n"
        body += block + "\n\n"
    return body.rstrip() + "\n"


def _result(result: Result) -> Iterator[str]:
    result = replace(result, culprits=words.shown_first(result.culprits))
    if result.upgrade:
        yield from _upgrade(result.upgrade)
    if result.outcome is Outcome.FOUND:
        yield from _found(result)
    elif not result.upgrade:
        yield from _not_found(result)
        for culprit in result.culprits:  # of an upgrade that came to no lock
            yield from _failure(culprit)
    if result.suspects:
        yield "### Suspects left"
        yield bullets([code(words.change(suspect)) for suspect in result.suspects])
    if result.command:
        yield "### Reproduce"
        if result.patch:
            yield "This was run on the files as they were before the edit:"
        yield fenced(result.command)
    if result.machine:
        yield _machine(result.machine)
    if remarks := words.remarks(result):
        yield _folded("Notes on the search", bullets([prose_with_code(remark) for remark in remarks]))
    for culprit in result.culprits:
        if is_worth_reporting(culprit):
            yield _folded(_title_of_bug_report(culprit), fenced(bug_report(culprit, result)))


def _upgrade(upgrade: Upgrade) -> Iterator[str]:
    yield f"## {prose(upgrades.headline(upgrade))}"
    yield prose(upgrades.summary(upgrade))
    yield bullets([code(words.change(change)) for change in upgrade.taken], most=len(upgrade.taken))
    yield prose_with_code(upgrades.untested(upgrade))


def _not_found(result: Result) -> Iterator[str]:
    yield f"## {words.OUTCOMES[result.outcome]}"
    yield fenced(result.reason or "")
    if result.output:
        yield fenced(result.output)
    said, _, command = (result.advice or "").partition("\n")
    if said:
        yield prose(said)
    if command:
        yield fenced(command)


def _found(result: Result) -> Iterator[str]:
    """Lead with what a reviewer needs to decide: what fails, and the fix. The evidence follows."""
    for culprit in result.culprits:
        yield from _failure(culprit)
    if result.fix:
        yield from _fix(result.fix, result)
    elif fixes.was_refused(result):
        yield from _refusal(result)
    else:
        yield from _exact_pins(result)
    if ways_forward := list(fixes.ways_forward(result, quote=code)):
        yield "### The way forward"
        yield bullets(ways_forward)
    for culprit in result.culprits:
        yield from explanations.in_markdown(culprit)
    yield f"### Proof, {words.effort(result)}"
    yield words.how_to_read(proof for culprit in result.culprits for proof in culprit.proof)
    for culprit in result.culprits:
        yield _facts(culprit)
        yield _proof(culprit)


def _failure(culprit: Culprit) -> Iterator[str]:
    yield f"## {prose(words.subject(culprit))} broke the canary"
    if culprit.tests:
        yield f"It breaks {counted(len(culprit.tests), 'test')}:"
        yield bullets([code(test) for test in culprit.tests], most=MOST_TESTS)
    if culprit.metric:
        yield prose(f"The metric {words.metric_shift(culprit.metric)}.")
    yield fenced(culprit.named_error)
    if culprit.commit:
        yield explanations.commit_in_markdown(culprit.commit)


def _fix(fix: Fix, result: Result) -> Iterator[str]:
    yield "### Fix"
    if files := fixes.files(result):
        ending = ":" if fix.lines else "."
        yield f"The edit is to {', '.join(code(file) for file in files)}{ending}"
    if fix.lines:
        yield fenced("\n".join(fix.lines))
    yield prose(f"{fixes.moves(fix)} {fixes.check(fix)}")
    yield from _advice(result)
    yield from _removal_conditions(result)


def _refusal(result: Result) -> Iterator[str]:
    yield f"### {fixes.NO_EDIT}"
    why, _, by_hand = (result.advice or "").partition("\n")
    yield prose(why)
    if by_hand:
        yield fenced(by_hand)


def _exact_pins(result: Result) -> Iterator[str]:
    lines = [line for culprit in result.culprits for line in [*culprit.comment, *culprit.pin]]
    if lines:
        yield "### Pin"
        yield fenced("\n".join(lines))
    else:
        yield "### What to do"
    yield from _advice(result)
    yield prose(fixes.verification(result))
    yield fixes.looser_pins(result.culprits, quote=code) or ""
    yield from _removal_conditions(result)


def _advice(result: Result) -> Iterator[str]:
    for sentence in fixes.advice(result):
        yield prose(sentence)


def _removal_conditions(result: Result) -> Iterator[str]:
    for culprit in result.culprits:
        if condition := fixes.removal_condition(culprit, result.fix):
            opening = prose(words.what_to_remove(culprit, result))
            yield f"**{opening}** {prose_with_code(condition)}. `bisect-deps recheck` tests that."


def _facts(culprit: Culprit) -> str:
    """Name the release, with a link to its page, and list what is known of it."""
    name = prose(words.subject(culprit))
    if page := culprit.links.get("page"):
        name = link(name, page)
    facts = []
    if circumstances := words.circumstances(culprit):
        facts.append(prose(circumstances))
    facts += [prose(detail) for detail in words.details(culprit)]
    if links := [link(_LINK_LABELS.get(label, label), url) for label, url in culprit.links.items() if label != "page"]:
        facts.append(", ".join(links))
    return f"**{name}**\n\n{bullets(facts)}".rstrip()


def _proof(culprit: Culprit) -> str:
    has_holds = any(proof.holds for proof in culprit.proof)
    rows = []
    for proof in culprit.proof:
        row = [code_cell(proof.mix)]
        if has_holds:
            row.append(", ".join(code_cell(release) for release in proof.holds))
        rows.append([*row, words.VERDICTS[proof.verdict]])
    if has_holds:
        return table(["Mix", "Holds", "Canary"], rows)
    return table(["Mix", "Canary"], rows)


def _machine(machine: Machine) -> str:
    text = f"Python {machine.python}"
    if machine.driver:
        text += f"; {words.gpu_models(machine)}, driver {machine.driver}, CUDA {machine.cuda}"
    return prose(f"{text}.")


def _title_of_bug_report(culprit: Culprit) -> str:
    title = f"A bug report for {prose(culprit.package)}"
    if culprit.deprecation:
        return f"{title}, though it warned of this change, so the code that uses it should probably adapt instead"
    return title


def _folded(summary: str, block: str) -> str:
    return f"<details><summary>{summary}</summary>\n\n{block}\n\n</details>"


def _recheck(recheck: Recheck) -> Iterator[str]:
    yield "## Pins, rechecked"
    removable_first = sorted(recheck.pins, key=lambda pin: pin.status is not PinStatus.REMOVABLE)
    rows = [_pin_row(pin) for pin in removable_first]
    for start in range(0, len(rows), MOST_ROWS):  # several tables, so that as many as fit are shown
        yield table(["Package", "Where", "Status", "Why"], rows[start : start + MOST_ROWS])
    yield bullets([code(note) for note in recheck.notes])


def _pin_row(pin: CheckedPin) -> list[str]:
    cells = [pin.package, f"{pin.file}:{pin.line}", str(pin.status), pin.reason]
    return [code_cell(cell) for cell in cells]
