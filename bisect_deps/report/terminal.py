"""The answer as the user reads it: what broke it, how we know, what to do."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from rich.console import Console
from rich.text import Text

from bisect_deps.model.diffs import ListedChange
from bisect_deps.model.results import Culprit, Fix, Machine, Outcome, PinStatus, Proof, Recheck, Result, Trial, Upgrade
from bisect_deps.report import fixes, upgrades, words
from bisect_deps.report.likely_cause import draw_commit, draw_likely_cause
from bisect_deps.report.styles import VERDICT_STYLES, blank_line, styled
from bisect_deps.report.text import counted
from bisect_deps.report.timeline import draw_timeline

STATUS_STYLES = {PinStatus.NEEDED: "bold", PinStatus.REMOVABLE: "bold green", PinStatus.UNKNOWN: "bold yellow"}
MOST_SUSPECTS = 30
MOST_TESTS = 3


def show(answer: Result | Recheck, *, to_stderr: bool, patch_file: str | None = None) -> None:
    """Print the answer. `patch_file` is where --patch wrote the edits."""
    # Lines are left to the terminal to wrap, so that a pin can be copied whole.
    console = Console(stderr=to_stderr, soft_wrap=True)
    lines = _recheck(answer) if isinstance(answer, Recheck) else _result(answer, console.width)
    for line in lines:
        console.print(line)
    if answer.patch and not answer.applied and patch_file and patch_file != "-":
        console.print(_heading(f"Next: {_git_apply(patch_file)}"))


def _git_apply(patch_file: str) -> str:
    """Spell the command that applies the patch. In a subfolder, git would skip the files outside that folder."""
    here = Path.cwd()
    root = next((folder for folder in (here, *here.parents) if (folder / ".git").exists()), here)
    if root == here:
        return shlex.join(["git", "apply", patch_file])
    return shlex.join(["git", "-C", os.path.relpath(root), "apply", os.path.relpath(patch_file, root)])


def _result(result: Result, width: int) -> Iterator[Text]:
    result = replace(result, culprits=words.shown_first(result.culprits))
    if result.outcome is Outcome.FOUND:
        for culprit in result.culprits:
            yield from _finding(culprit, width)
        yield from _proof(result)
        yield from _what_to_do(result)
        yield from _section("The way forward", list(fixes.ways_forward(result)))
    elif not result.upgrade:
        for culprit in result.culprits:  # of an upgrade that came to no lock
            yield from _finding(culprit, width)
        yield from _not_found(result)
    if result.upgrade:
        yield from _upgrade(result.upgrade, result)
    yield from _suspects(result.suspects)
    yield from _metric(result.trials)
    yield from _section("Notes", words.remarks(result))
    yield from _footer(result)


def _heading(title: str) -> Text:
    return styled("\n") + styled(title, "bold")


def _finding(culprit: Culprit, width: int) -> Iterator[Text]:
    headline = styled(words.subject(culprit), "bold red") + styled(" broke the canary", "bold")
    if circumstances := words.circumstances(culprit):
        headline += styled(f" ({circumstances})")
    yield headline
    yield styled(f"  {culprit.named_error}", "red")
    for test in culprit.tests[:MOST_TESTS]:
        yield styled(f"  breaks {test}")
    if len(culprit.tests) > MOST_TESTS:
        yield styled(f"  and {counted(len(culprit.tests) - MOST_TESTS, 'more test')}")
    if culprit.metric:
        yield styled(f"  {words.metric_shift(culprit.metric)}")
    for detail in words.details(culprit):
        yield styled(f"  {detail}")
    if culprit.commit:
        yield from draw_commit(culprit.commit)
    yield from draw_timeline(culprit.timeline, width)
    yield blank_line()
    yield from draw_likely_cause(culprit)


def _proof(result: Result) -> Iterator[Text]:
    yield styled("Proof", "bold") + styled(f", {words.effort(result)}")
    proofs = _distinct_proofs(result.culprits)
    width = max((len(words.VERDICTS[proof.verdict]) for proof in proofs), default=0)
    for proof in proofs:
        verdict = styled(f"  {words.VERDICTS[proof.verdict]:{width}}  ", VERDICT_STYLES[proof.verdict])
        yield verdict + styled(proof.mix)
    if legend := words.how_to_read(proofs):
        yield styled(f"  {legend}", "dim")


def _distinct_proofs(culprits: list[Culprit]) -> list[Proof]:
    """List the mixes that prove the culprits. One that serves several is listed once."""
    proofs = {(proof.mix, proof.verdict, proof.log): proof for culprit in culprits for proof in culprit.proof}
    return list(proofs.values())


def _what_to_do(result: Result) -> Iterator[Text]:
    if result.fix:
        yield from _fix(result.fix, result)
    elif fixes.was_refused(result):
        yield styled("\n") + styled(fixes.NO_EDIT, "bold yellow")
        yield from _indented([result.advice or ""], "bold")
    else:
        yield from _exact_pins(result)


def _fix(fix: Fix, result: Result) -> Iterator[Text]:
    yield _heading("Fix")
    if fix.lines:
        yield from _indented(fix.lines, "bold")
        yield blank_line()
    sentences = [fixes.moves(fix), fixes.check(fix), *fixes.advice(result)]
    for culprit in result.culprits:
        if condition := fixes.removal_condition(culprit, fix):
            sentences.append(f"{words.what_to_remove(culprit, result)} {condition}.")
    if not result.upgrade:  # whose own section says it, for the lock too
        sentences.append(_what_was_written(result))
    yield from _indented(sentences)


def _upgrade(upgrade: Upgrade, result: Result) -> Iterator[Text]:
    if result.culprits:
        yield blank_line()
    yield styled(upgrades.headline(upgrade), "bold green")
    yield styled(f"  {upgrades.summary(upgrade)}")
    for change in upgrade.taken[:MOST_SUSPECTS]:
        yield styled(f"    {words.change(change)}")
    if len(upgrade.taken) > MOST_SUSPECTS:
        yield styled(f"    and {len(upgrade.taken) - MOST_SUSPECTS} more; --json lists them all")
    if untested := upgrades.untested(upgrade):
        yield styled(f"  {untested}")
    yield styled(f"  {upgrades.what_was_written(result, upgrade)}")


def _exact_pins(result: Result) -> Iterator[Text]:
    has_pins = any(culprit.pin for culprit in result.culprits)
    yield _heading("Pin" if has_pins else "What to do")
    for culprit in result.culprits:
        yield from _indented(culprit.comment, "dim")
        yield from _indented(culprit.pin, "bold")
    if has_pins:
        yield blank_line()
    sentences = fixes.advice(result)
    if has_pins or result.fix_verified:
        sentences.append(fixes.verification(result))
    if looser_pins := fixes.looser_pins(result.culprits):
        sentences.append(looser_pins)
    if result.pinned_in:
        sentences.append(_what_was_written(result))
    yield from _indented(sentences)


def _what_was_written(result: Result) -> str:
    files = ", ".join(fixes.files(result)) or "your files"
    if result.patch is None:
        return f"Nothing was written; --patch FILE or --apply writes this edit of {files}."
    if not result.patch:
        return f"Nothing to change in {files}."
    if result.applied:
        return f"Applied to {files}."
    return f"The patch is for {files}."


def _not_found(result: Result) -> Iterator[Text]:
    yield styled(words.OUTCOMES[result.outcome], "bold yellow") + styled(f": {result.reason}")
    if result.output:
        yield blank_line()
        for line in result.output.splitlines():
            yield styled(f"  | {line}", "dim")
    if result.advice:
        yield blank_line()
        yield styled(result.advice)


def _suspects(suspects: list[ListedChange]) -> Iterator[Text]:
    if not suspects:
        return
    yield _heading(f"{counted(len(suspects), 'suspect')} left")
    for suspect in suspects[:MOST_SUSPECTS]:
        yield styled(f"  {words.change(suspect)}")
    if len(suspects) > MOST_SUSPECTS:
        yield styled(f"  and {len(suspects) - MOST_SUSPECTS} more; --json lists them all")


def _metric(trials: list[Trial]) -> Iterator[Text]:
    measured = [trial for trial in trials if trial.value is not None]
    if not measured:
        return
    yield _heading("Metric")
    for trial in measured:
        yield styled(f"  {trial.value:<10g} {trial.description}")


def _section(title: str, lines: list[str]) -> Iterator[Text]:
    if not lines:
        return
    yield _heading(title)
    yield from _indented(lines)


def _indented(texts: list[str], style: str = "") -> Iterator[Text]:
    for text in texts:
        for line in text.split("\n"):
            yield styled(f"  {line}", style)


def _footer(result: Result) -> Iterator[Text]:
    lines: list[str] = []
    if result.machine:
        lines += _about_the_machine(result.machine)
    log_folders = [os.path.dirname(trial.log) for trial in result.trials if trial.log]
    lines += [f"Logs: {folder}" for folder in dict.fromkeys(log_folders)]
    if lines:
        yield blank_line()
    for line in lines:
        yield styled(line, "dim")


def _about_the_machine(machine: Machine) -> Iterator[str]:
    yield f"Python: {machine.python}"
    if machine.driver:
        yield f"GPU: {words.gpu_models(machine)}; driver {machine.driver}, CUDA {machine.cuda}"
    if "LD_LIBRARY_PATH" in machine.changed_variables:
        yield "The wheels' CUDA libraries came first on LD_LIBRARY_PATH; --json lists every changed variable."


def _recheck(recheck: Recheck) -> Iterator[Text]:
    for pin in recheck.pins:
        status = styled(str(pin.status), STATUS_STYLES[pin.status])
        yield styled(f"{pin.file}:{pin.line}: {pin.package} is ") + status
        yield styled(f"  {pin.reason}")
    if recheck.patch:
        yield blank_line()
        if recheck.applied:
            yield styled("The pins that can go were taken out.")
        else:
            yield styled("--apply takes out the pins that can go.")
    for note in recheck.notes:
        yield styled(f"note: {note}", "dim")
