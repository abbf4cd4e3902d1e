"""The answer as the user reads it: what broke it, how we know, what to do."""

from __future__ import annotations

import os
from collections.abc import Iterator
from itertools import groupby

from rich.console import Console
from rich.text import Text

from bisect_deps.model.readings import Verdict
from bisect_deps.model.results import Culprit, Outcome, PinStatus, Recheck, Result
from bisect_deps.report import words
from bisect_deps.report.text import counted, printable

STYLES = {Verdict.PASS: "green", Verdict.FAIL: "red", Verdict.OTHER_FAILURE: "yellow", Verdict.SKIP: "yellow"}
MARKS = {Verdict.PASS: "ok", Verdict.FAIL: "FAIL", Verdict.OTHER_FAILURE: "other", Verdict.SKIP: "skip"}
MOST_SUSPECTS = 30


def line(*parts: str | tuple[str, str]) -> Text:
    """Never markup, whatever brackets the text holds."""
    pairs = [(part, "") if isinstance(part, str) else part for part in parts]
    return Text.assemble(*((printable(text), style) for text, style in pairs))


def show(answer: Result | Recheck, to_stderr: bool) -> None:
    # Lines are left to the terminal to wrap, so that a pin can be copied whole.
    console = Console(stderr=to_stderr, soft_wrap=True)
    for each in _recheck(answer) if isinstance(answer, Recheck) else _result(answer, console.width):
        console.print(each)


def _result(result: Result, width: int) -> Iterator[Text]:
    yield from _found(result, width) if result.outcome is Outcome.FOUND else _not_found(result)
    if result.suspects:
        yield line("\n", (f"{counted(len(result.suspects), 'suspect')} left", "bold"))
        yield from (line(f"  {words.change(each)}") for each in result.suspects[:MOST_SUSPECTS])
        if result.suspects[MOST_SUSPECTS:]:
            yield line(f"  and {len(result.suspects) - MOST_SUSPECTS} more; --json lists them all")
    if measured := [trial for trial in result.trials if trial.value is not None]:
        yield line("\n", ("Metric", "bold"))
        yield from (line(f"  {trial.value:<10g} {trial.description}") for trial in measured)
    if remarks := words.remarks(result):
        yield line("\n", ("Notes", "bold"))
        yield from (line(f"  {remark}") for remark in remarks)
    yield from _footer(result)


def _found(result: Result, width: int) -> Iterator[Text]:
    for culprit in result.culprits:
        yield line((words.subject(culprit), "bold red"), (" broke the canary", "bold"), words.circumstances(culprit))
        yield line((f"  {culprit.error}", "red"))
        yield from (line(f"  {detail}") for detail in words.details(culprit))
        yield from _timeline(culprit, width)
        yield line()
    yield line(("Proof", "bold"), f", {words.effort(result)}")
    rows = dict.fromkeys(row for culprit in result.culprits for row in culprit.proof)
    for row in rows:
        yield line((f"  {words.VERDICTS[row.verdict]:8}", STYLES[row.verdict]), row.mix)
    has_pins = any(culprit.pin for culprit in result.culprits)
    yield line("\n", ("Pin" if has_pins else "What to do", "bold"))
    for culprit in result.culprits:
        yield from (line((f"  {comment}", "dim")) for comment in culprit.comment)
        yield from (line((f"  {pin}", "bold")) for pin in culprit.pin)
    closing = [*filter(None, (culprit.advice for culprit in result.culprits))]
    closing += [words.verification(result)] if has_pins or result.fix_verified else []
    if looser := [form for culprit in result.culprits for form in culprit.looser_pins]:
        closing.append(f"Looser, and not tested: {' or '.join(looser)}")
    if result.pinned_in:
        done = "Nothing to change in" if not result.patch else "Applied to" if result.applied else "The patch is for"
        closing.append(f"{done} {', '.join(result.pinned_in)}.")
    yield line("\n" * has_pins + "\n".join(f"  {sentence}" for sentence in closing))


def _timeline(culprit: Culprit, width: int) -> Iterator[Text]:
    """The releases side by side with their days, and a verdict under each that was tested."""
    cells: list[tuple[str, str, Verdict | None]] = []
    for verdict, run in groupby(culprit.timeline, key=lambda entry: entry.verdict):
        entries = list(run)
        if verdict is None and len(entries) > 1:
            cells.append((f"({len(entries)} more)", "", None))
        else:
            cells += [
                (each.version, f"{each.published:%Y-%m-%d}" if each.published else "", verdict) for each in entries
            ]
    step = max((max(len(version), len(day), 5) + 2 for version, day, _ in cells), default=1)
    across = max((width - 2) // step, 1)
    for row in (cells[start : start + across] for start in range(0, len(cells), across)):
        marks = [(MARKS[verdict], STYLES[verdict]) if verdict else (".", "dim") for _, _, verdict in row]
        joints = [(" " + "-" * (step - len(mark) - 2) + " ", "dim") for mark, _ in marks[:-1]] + [("", "")]
        yield line("\n  ", "".join(version.ljust(step) for version, _, _ in row).rstrip())
        yield line("  ", *(part for pair in zip(marks, joints, strict=True) for part in pair))
        if any(day for _, day, _ in row):
            yield line(("  " + "".join(day.ljust(step) for _, day, _ in row).rstrip(), "dim"))


def _not_found(result: Result) -> Iterator[Text]:
    yield line((words.OUTCOMES[result.outcome], "bold yellow"), f": {result.reason}")
    if result.output:
        yield line()
        yield from (line((f"  | {each}", "dim")) for each in result.output.splitlines())
    if result.advice:
        yield line(f"\n{result.advice}")


def _footer(result: Result) -> Iterator[Text]:
    lines = []
    machine = result.machine
    if machine and machine.driver:
        lines.append(f"GPU: {', '.join(sorted(set(machine.gpus)))}; driver {machine.driver}, CUDA {machine.cuda}")
    if machine and "LD_LIBRARY_PATH" in machine.changed_variables:
        lines.append(
            "The wheels' CUDA libraries came first on LD_LIBRARY_PATH; --json lists every variable we changed."
        )
    folders = dict.fromkeys(os.path.dirname(trial.log) for trial in result.trials if trial.log)
    lines += [f"Logs: {folder}" for folder in folders]
    if lines:
        yield line(("\n" + "\n".join(lines), "dim"))


def _recheck(recheck: Recheck) -> Iterator[Text]:
    styles = {PinStatus.NEEDED: "bold", PinStatus.REMOVABLE: "bold green", PinStatus.UNKNOWN: "bold yellow"}
    for pin in recheck.pins:
        yield line(f"{pin.file}:{pin.line}: {pin.package} is ", (str(pin.status), styles[pin.status]))
        yield line(f"  {pin.reason}")
    if recheck.patch:
        yield line(
            "\nThe pins that can go were taken out." if recheck.applied else "\n--apply takes out those that can go."
        )
    yield from (line((f"note: {note}", "dim")) for note in recheck.notes if ": testing " not in note)
