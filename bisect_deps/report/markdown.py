"""A pull request's body. Whatever we did not write ourselves stands in code spans or fences, where it stays text."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from urllib.parse import quote

from bisect_deps.model.results import Culprit, Outcome, Recheck, Result
from bisect_deps.report import words
from bisect_deps.report.text import printable

LIMIT = 60_000  # GitHub takes 65,536 characters
MOST_ROWS = 40


def _clipped(text: str, most: int) -> str:
    return printable(text if len(text) <= most else text[:most] + " ...")


def _backticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def code(text: str, in_table: bool = False) -> str:
    text = " ".join(_clipped(text, 500).split())
    ticks, pad = _backticks(text, 1), " " * ("`" in text)
    return ticks + pad + (text.replace("|", "\\|") if in_table else text) + pad + ticks


def fenced(text: str) -> str:
    text = _clipped(text, 6000)
    return f"{_backticks(text, 3)}text\n{text}\n{_backticks(text, 3)}"


def prose(text: str) -> str:
    """Our own sentence, with names and versions in it."""
    escaped = re.sub(r"([\\`*_\[\]<>|#~&$])", r"\\\1", " ".join(_clipped(text, 1000).split()))
    return escaped.replace("@", "@\u200b")


def _listed(items: Iterable[str]) -> str:
    rows = [f"- {item}" for item in items]
    return "\n".join(rows[:MOST_ROWS] + [f"- and {len(rows) - MOST_ROWS} more"] * (len(rows) > MOST_ROWS))


def to_markdown(answer: Result | Recheck) -> str:
    body = ""
    for block in filter(None, _recheck(answer) if isinstance(answer, Recheck) else _result(answer)):
        if len((body + block).encode()) > LIMIT:  # whole blocks only, so that no fence is left open
            return body + "The rest did not fit; the JSON report has it all.\n"
        body += block + "\n\n"
    return body.rstrip() + "\n"


def _result(result: Result) -> Iterator[str]:
    if result.outcome is not Outcome.FOUND:
        yield f"## {words.OUTCOMES[result.outcome]}"
        yield fenced(result.reason or "")
        yield fenced(result.output) if result.output else ""
        yield prose(result.advice or "")
    for culprit in result.culprits:
        yield from _culprit(culprit, result)
    if result.suspects:
        yield "### Suspects left"
        yield _listed(code(words.change(each)) for each in result.suspects)
    if result.command:
        yield "### Reproduce"
        yield fenced(result.command)
    if machine := result.machine:
        gpus = f"; {', '.join(sorted(set(machine.gpus)))}, driver {machine.driver}, CUDA {machine.cuda}" * bool(
            machine.driver
        )
        yield prose(f"Python {machine.python}{gpus}. Variables that we set: {', '.join(machine.changed_variables)}.")
    if remarks := words.remarks(result):
        yield "### Notes"
        yield _listed(map(code, remarks))
    for culprit in result.culprits:
        if culprit.first_bad and culprit.last_good and not culprit.fixed_in:
            summary = f"A bug report for {prose(culprit.package)}"
            yield f"<details><summary>{summary}</summary>\n\n{fenced(_upstream(culprit, result))}\n\n</details>"


def _culprit(culprit: Culprit, result: Result) -> Iterator[str]:
    yield f"## {prose(words.subject(culprit))} broke the canary"
    yield fenced(culprit.error)
    links = [f"[{kind}]({quote(url[:500], safe=':/?#=&%+~')})" for kind, url in culprit.links.items()]
    facts = [words.circumstances(culprit).strip(" ()"), *words.details(culprit)]
    yield _listed(filter(None, [*map(prose, facts), ", ".join(links)]))
    yield f"### Proof, {words.effort(result)}"
    rows = [f"| {code(row.mix, in_table=True)} | {words.VERDICTS[row.verdict]} |" for row in culprit.proof]
    yield "\n".join(["| Mix | Canary |", "|---|---|", *rows])
    yield "### Pin" if culprit.pin else "### What to do"
    yield fenced("\n".join([*culprit.comment, *culprit.pin])) if culprit.pin else ""
    yield prose(f"{culprit.advice or ''} {words.verification(result)}")
    if culprit.looser_pins:
        yield f"Looser, and not tested: {' or '.join(map(code, culprit.looser_pins))}"
    if culprit.pin:
        yield f"**Remove it when** {code(culprit.remove_when or '')}. `bisect-deps recheck` tests that."


def _upstream(culprit: Culprit, result: Result) -> str:
    python = f" on Python {result.machine.python}" if result.machine else ""
    lines = [f"{culprit.package} {culprit.first_bad} fails where {culprit.last_good} works{python}:"]
    lines += [f"\n    {culprit.error}\n"]
    if consumer := culprit.consumer:
        lines += [" ".join(filter(None, ["It shows through", consumer.package, consumer.version, consumer.file]))]
    lines += [f"Only this differs between the two runs: {', '.join([culprit.package, *culprit.moves_with])}."]
    return "\n".join([*lines, f"Found with: {result.command}"])


def _recheck(recheck: Recheck) -> Iterator[str]:
    yield "## Pins, rechecked"
    cells = [(pin.package, f"{pin.file}:{pin.line}", str(pin.status), pin.reason) for pin in recheck.pins[:MOST_ROWS]]
    rows = [f"| {' | '.join(code(cell, in_table=True) for cell in row)} |" for row in cells]
    yield "\n".join(["| Package | Where | Status | Why |", "|---|---|---|---|", *rows])
    yield _listed(map(code, recheck.notes))
