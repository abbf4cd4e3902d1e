"""A pull request's body. Whatever we did not write ourselves stands in code spans or fences, where it stays text.

Each section yields blocks, such as a heading, a paragraph or a table.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from bisect_deps.model.results import CheckedPin, Consumer, Culprit, Machine, Outcome, Recheck, Result
from bisect_deps.report import words
from bisect_deps.report.markup import MOST_ROWS, bullets, code, code_cell, fenced, link, prose, table

MOST_BYTES = 60_000  # GitHub takes 65,536 characters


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
    if result.outcome is not Outcome.FOUND:
        yield from _not_found(result)
    for culprit in result.culprits:
        yield from _finding(culprit)
        yield from _proof(culprit, result)
        yield from _fix(culprit, result)
    if result.suspects:
        yield "### Suspects left"
        yield bullets([code(words.change(suspect)) for suspect in result.suspects])
    if result.command:
        yield "### Reproduce"
        yield fenced(result.command)
    if result.machine:
        yield _machine(result.machine)
    if remarks := words.remarks(result):
        yield "### Notes"
        yield bullets([code(remark) for remark in remarks])
    for culprit in result.culprits:
        if _is_worth_reporting(culprit):
            yield _folded_bug_report(culprit, result)


def _not_found(result: Result) -> Iterator[str]:
    yield f"## {words.OUTCOMES[result.outcome]}"
    yield fenced(result.reason or "")
    if result.output:
        yield fenced(result.output)
    if result.advice:
        yield prose(result.advice)


def _finding(culprit: Culprit) -> Iterator[str]:
    yield f"## {prose(words.subject(culprit))} broke the canary"
    yield fenced(culprit.error)
    facts = []
    if circumstances := words.circumstances(culprit):
        facts.append(prose(circumstances))
    facts += [prose(detail) for detail in words.details(culprit)]
    if culprit.links:
        facts.append(", ".join(link(label, url) for label, url in culprit.links.items()))
    yield bullets(facts)


def _proof(culprit: Culprit, result: Result) -> Iterator[str]:
    yield f"### Proof, {words.effort(result)}"
    rows = [[code_cell(proof.mix), words.VERDICTS[proof.verdict]] for proof in culprit.proof]
    yield table(["Mix", "Canary"], rows)


def _fix(culprit: Culprit, result: Result) -> Iterator[str]:
    if culprit.pin:
        yield "### Pin"
        yield fenced("\n".join([*culprit.comment, *culprit.pin]))
    else:
        yield "### What to do"
    yield prose(f"{culprit.advice or ''} {words.verification(result)}")
    if culprit.looser_pins:
        yield words.looser_pins([code(pin) for pin in culprit.looser_pins])
    if culprit.pin:
        yield f"**Remove it when** {code(culprit.remove_when or '')}. `bisect-deps recheck` tests that."


def _machine(machine: Machine) -> str:
    text = f"Python {machine.python}"
    if machine.driver:
        text += f"; {words.gpu_models(machine)}, driver {machine.driver}, CUDA {machine.cuda}"
    return prose(f"{text}. Variables that we set: {', '.join(machine.changed_variables)}.")


def _is_worth_reporting(culprit: Culprit) -> bool:
    """Tell whether the package's authors can be shown two releases, and have not fixed the fault yet."""
    return bool(culprit.first_bad and culprit.last_good and not culprit.fixed_in)


def _folded_bug_report(culprit: Culprit, result: Result) -> str:
    summary = f"A bug report for {prose(culprit.package)}"
    report = fenced(_bug_report(culprit, result))
    return f"<details><summary>{summary}</summary>\n\n{report}\n\n</details>"


def _bug_report(culprit: Culprit, result: Result) -> str:
    """Write plain text that the user can send to the package's authors."""
    headline = f"{culprit.package} {culprit.first_bad} fails where {culprit.last_good} works"
    if result.machine:
        headline += f" on Python {result.machine.python}"
    lines = [f"{headline}:", "", f"    {culprit.error}", ""]
    if culprit.consumer:
        lines.append(f"It shows through {_consumer(culprit.consumer)}")
    moved = ", ".join([culprit.package, *culprit.moves_with])
    lines.append(f"Only this differs between the two runs: {moved}.")
    lines.append(f"Found with: {result.command}")
    return "\n".join(lines)


def _consumer(consumer: Consumer) -> str:
    parts = [consumer.package, consumer.version, consumer.file]
    return " ".join(part for part in parts if part)


def _recheck(recheck: Recheck) -> Iterator[str]:
    yield "## Pins, rechecked"
    rows = [_pin_row(pin) for pin in recheck.pins[:MOST_ROWS]]
    yield table(["Package", "Where", "Status", "Why"], rows)
    yield bullets([code(note) for note in recheck.notes])


def _pin_row(pin: CheckedPin) -> list[str]:
    cells = [pin.package, f"{pin.file}:{pin.line}", str(pin.status), pin.reason]
    return [code_cell(cell) for cell in cells]
