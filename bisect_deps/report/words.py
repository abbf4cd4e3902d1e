"""Sentences that more than one view needs. All of them are plain text."""

from __future__ import annotations

from collections.abc import Iterator

from bisect_deps.model.diffs import ListedChange
from bisect_deps.model.packages import ChangeKind
from bisect_deps.model.readings import Verdict
from bisect_deps.model.results import Conflict, Culprit, Outcome, Result
from bisect_deps.report.text import counted, difference

VERDICTS = {
    Verdict.PASS: "passes",
    Verdict.FAIL: "fails",
    Verdict.OTHER_FAILURE: "fails in another way",
    Verdict.SKIP: "cannot tell",
    Verdict.CANCELLED: "cancelled",
}
OUTCOMES = {
    Outcome.INCONCLUSIVE: "Inconclusive",
    Outcome.NOT_REPRODUCED: "Nothing to search",
    Outcome.NO_CHANGES: "Nothing to search",
}


def subject(culprit: Culprit) -> str:
    name = culprit.package
    if culprit.change is ChangeKind.REMOVED:
        return f"Removing {name} {culprit.good}"
    if culprit.change is ChangeKind.CLASH:
        return f"A file clash won by {name}"
    if culprit.candidates:
        return f"One of {name} {', '.join(culprit.candidates)}"
    if not culprit.first_bad:
        return f"{name} {culprit.good} -> {culprit.bad}"
    leads = {
        ChangeKind.ADDED: "Adding ",
        ChangeKind.DOWNGRADED: "Going back to ",
        ChangeKind.REBUILT: "Another build of ",
        ChangeKind.BUILD_DEPENDENCY: "The build tool ",
    }
    return f"{leads.get(culprit.change, '')}{name} {culprit.first_bad}"


def circumstances(culprit: Culprit) -> str:
    parts = [f"published {culprit.published:%Y-%m-%d %H:%M} UTC"] if culprit.published else []
    if culprit.last_good and culprit.last_good != culprit.first_bad and culprit.change is not ChangeKind.REMOVED:
        parts.append(f"last good {culprit.last_good}")
    return f" ({'; '.join(parts)})" if parts else ""


def details(culprit: Culprit) -> Iterator[str]:
    if culprit.required_by:
        verb = {ChangeKind.BUILD_DEPENDENCY: "builds", ChangeKind.REMOVED: "was required by"}.get(culprit.change)
        yield f"{verb or 'required by'} {', '.join(culprit.required_by)}"
    if culprit.moves_with:
        guess = "; no mix separates them, so which one is at fault is a guess" if culprit.lead_is_guess else ""
        yield f"moves with {', '.join(culprit.moves_with)}{guess}"
    if culprit.only_with:
        yield f"fails only together with {', '.join(culprit.only_with)}"
    if not culprit.seen_in_bad:
        yield "BAD does not show this error: another cause hides it"
    if culprit.candidates:
        yield "the releases before the last of these could not be tested, or fail in another way"
    if culprit.fixed_in:
        yield f"fixed in {culprit.fixed_in}"


def effort(result: Result) -> str:
    reused = sum(trial.reused for trial in result.trials)
    text = f"in {counted(result.canary_runs, 'run')} over {counted(len(result.changes), 'change')}"
    text += f", with {reused} more from the journal" if reused else ""
    return text + (f"; confidence {min(result.confidence, 0.999):.1%}" if result.confidence else "")


def verification(result: Result) -> str:
    if result.fix_verified:
        return "The canary passed on BAD with exactly this."
    return "Not verified: the canary was not seen to pass on BAD with this."


def change(listed: ListedChange) -> str:
    return f"{listed.package} {listed.good or '(absent)'} -> {listed.bad or '(absent)'}"


def clashes(conflicts: list[Conflict]) -> Iterator[str]:
    """One line for each set of packages, however many paths they share."""
    grouped: dict[tuple[str, bool, str], list[str]] = {}
    for each in conflicts:
        grouped.setdefault((" and ".join(each.packages), each.new_in_bad, each.winner), []).append(each.path)
    for (packages, is_new, winner), paths in grouped.items():
        more = f" and {len(paths) - 1} more" if paths[1:] else ""
        yield f"file clash{', new in BAD' * is_new}: {packages} ship {paths[0]}{more}; trials take {winner}'s"


def remarks(result: Result) -> list[str]:
    return [*map(difference, result.unsearched), *clashes(result.conflicts), *result.notes]
