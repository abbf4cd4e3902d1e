"""Sentences that more than one view needs. All of them are plain text."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from bisect_deps.model.diffs import Difference, ListedChange
from bisect_deps.model.explanations import short
from bisect_deps.model.packages import ChangeKind
from bisect_deps.model.readings import Verdict
from bisect_deps.model.results import Conflict, Culprit, Machine, MetricShift, Outcome, Proof, Result
from bisect_deps.model.runs import Origin
from bisect_deps.report.text import counted

_MOST_TESTS_SET_ASIDE = 5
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
_BEFORE_THE_RELEASE = {
    ChangeKind.ADDED: "Adding ",
    ChangeKind.DOWNGRADED: "Going back to ",
    ChangeKind.REBUILT: "Another build of ",
    ChangeKind.BUILD_DEPENDENCY: "The build tool ",
}
_GIT_URL = re.compile(r"(?P<repository>git\+\w+://[^/]*/[^@#]*)@(?P<revision>[^#]+)(#.*)?")
_FULL_COMMIT = re.compile(r"[0-9a-f]{40,64}")
_HIGHEST_CONFIDENCE = 0.999  # any more could be rounded to 100.0%, which no number of runs can show


def subject(culprit: Culprit) -> str:
    """Name what broke the canary, as the start of a sentence: "lib 1.1", "Removing lib 1.0"."""
    name = culprit.package
    if culprit.change is ChangeKind.REMOVED:
        return f"Removing {name} {culprit.good}"
    if culprit.change is ChangeKind.CLASH:
        return f"A file clash won by {name}"
    if culprit.candidates and not culprit.first_failing:
        return f"One of {name} {', '.join(culprit.candidates)}"
    if not culprit.named_release:
        return f"{name} {culprit.good} -> {culprit.bad}"
    if revisions := _git_revisions(culprit):
        return f"{name} at {revisions[1]}"
    opening = _BEFORE_THE_RELEASE.get(culprit.change, "")
    return f"{opening}{name} {culprit.named_release}"


def _git_revisions(culprit: Culprit) -> tuple[str, str] | None:
    """Name the last good and the bad revision, if the two releases are revisions of one git repository."""
    good, bad = _GIT_URL.fullmatch(culprit.last_good or ""), _GIT_URL.fullmatch(culprit.named_release or "")
    if not good or not bad or good["repository"] != bad["repository"] or good["revision"] == bad["revision"]:
        return None
    return _revision(good["revision"]), _revision(bad["revision"])


def _revision(name: str) -> str:
    if _FULL_COMMIT.fullmatch(name):
        return f"commit {short(name)}"
    return name


def shown_first(culprits: list[Culprit]) -> list[Culprit]:
    """Lead with the culprits whose error the user has seen."""
    return sorted(culprits, key=lambda culprit: not culprit.seen_in_bad)


def what_to_remove(culprit: Culprit, result: Result) -> str:
    """Open the sentence that says when a pin may go."""
    if sum(bool(each.pin) for each in result.culprits) > 1:
        return f"Remove the pin on {culprit.package} when"
    return "Remove it when"


def circumstances(culprit: Culprit) -> str:
    """Say when the release came out and which was the last good one. Empty if there is neither to tell."""
    parts = []
    if published := culprit.named_release_published:
        parts.append(f"published {published:%Y-%m-%d %H:%M} UTC")
    subject_names_it = culprit.last_good == culprit.named_release or culprit.change is ChangeKind.REMOVED
    if revisions := _git_revisions(culprit):
        parts.append(f"last good {revisions[0]}")
    elif culprit.last_good and not subject_names_it and not culprit.behind:
        parts.append(f"last good {culprit.last_good}")
    return "; ".join(parts)


def details(culprit: Culprit) -> Iterator[str]:
    """Yield one phrase for each further thing that is known about the culprit."""
    if culprit.first_failing_error:
        yield _later_error(culprit)
    if forced_by := culprit.forced_by:
        release = f"{forced_by.package} {forced_by.version}"
        yield f"{release} forced the resolver back to {culprit.package} {culprit.bad}: {forced_by.reason}"
    if culprit.behind:
        yield f"cannot be tested without {culprit.behind}, so the proof shows only that this release brings this error"
    if culprit.required_by:
        yield _how_it_arrives(culprit)
    if culprit.moves_with:
        yield _companions(culprit)
    if culprit.only_with:
        yield f"fails only together with {', '.join(culprit.only_with)}"
    if not culprit.seen_in_bad:
        yield "BAD does not show this error: another culprit hides it"
    if culprit.candidates and not culprit.first_failing:
        yield "the last of these releases fails; the earlier ones could not be tested, or fail in another way"
    if culprit.fixed_in:
        yield f"fixed in {culprit.fixed_in}"


def _later_error(culprit: Culprit) -> str:
    where = culprit.first_bad or f"one of {', '.join(culprit.candidates or ())}"
    return f"the error changes at {where}: {culprit.error}"


def _how_it_arrives(culprit: Culprit) -> str:
    packages = ", ".join(culprit.required_by)
    if culprit.change is ChangeKind.BUILD_DEPENDENCY:
        return f"builds {packages}"
    if culprit.change is ChangeKind.REMOVED:
        return f"was required by {packages}"
    return f"required by {packages}"


def _companions(culprit: Culprit) -> str:
    text = f"moves with {', '.join(culprit.moves_with)}"
    if culprit.lead_is_guess:
        text += "; no mix separates them, so which one is at fault is a guess"
    return text


def effort(result: Result) -> str:
    """Say what the answer took: "in 5 runs over 12 changes"."""
    text = f"in {counted(result.canary_runs, 'run')} over {counted(len(result.changes), 'change')}"
    reused = [trial for trial in result.trials if trial.reused]
    if reused:
        text += f", with {len(reused)} more from the journal"
    started = [trial for trial in result.trials if trial.origin is Origin.RAN]
    if len(started) > result.canary_runs:
        text += f"; {counted(len(started) - result.canary_runs, 'more trial')} ended in the install or --setup"
    if result.confidence:
        text += f"; confidence {min(result.confidence, _HIGHEST_CONFIDENCE):.1%}"
    return text


def how_to_read(proofs: Iterable[Proof]) -> str:
    """Explain a mix such as "BAD + lib 1.0". Empty if the proof has none."""
    if any(" + " in proof.mix for proof in proofs):
        return 'Each mix is a side, with the versions after "+" swapped in.'
    return ""


def metric_shift(shift: MetricShift) -> str:
    return f"{shift.name} went from {shift.good:.10g} to {shift.bad:.10g}"


def gpu_models(machine: Machine) -> str:
    """Name each model of GPU once."""
    return ", ".join(sorted(set(machine.gpus)))


def change(listed: ListedChange) -> str:
    return f"{listed.package} {_good_to_bad(listed.good, listed.bad)}"


def difference(unsearched: Difference) -> str:
    return f"not searched: {unsearched.what} {_good_to_bad(unsearched.good, unsearched.bad)}"


def _good_to_bad(good: str | None, bad: str | None) -> str:
    return f"{good or '(absent)'} -> {bad or '(absent)'}"


def remarks(result: Result) -> list[str]:
    """List what goes under "Notes": tests set aside, differences not searched, file clashes, and other notes."""
    unsearched = [difference(each) for each in result.unsearched]
    return [*_set_aside(result.already_failing), *unsearched, *_clashes(result.conflicts), *result.notes]


def _set_aside(tests: list[str]) -> list[str]:
    remarks = [f"set aside, since it fails on GOOD too: {test}" for test in tests[:_MOST_TESTS_SET_ASIDE]]
    if rest := tests[_MOST_TESTS_SET_ASIDE:]:
        remarks.append(f"{counted(len(rest), 'more test')} set aside; the JSON report lists them all")
    return remarks


def _clashes(conflicts: list[Conflict]) -> list[str]:
    """Describe the clashes in one line for each set of packages, however many paths they share."""
    alike: dict[object, list[Conflict]] = defaultdict(list)
    for conflict in conflicts:
        alike[tuple(conflict.packages), conflict.new_in_bad, conflict.winner].append(conflict)
    return [_clash(group) for group in alike.values()]


def _clash(conflicts: list[Conflict]) -> str:
    """Describe conflicts that differ only in their paths."""
    first, *others = conflicts
    label = "file clash"
    if first.new_in_bad:
        label += ", new in BAD"
    paths = first.path
    if others:
        paths += f" and {len(others)} more"
    return f"{label}: {' and '.join(first.packages)} ship {paths}; trials take {first.winner}'s copy"
