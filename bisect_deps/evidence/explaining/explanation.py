"""Runs the rules, and chooses among their findings."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from bisect_deps.evidence.explaining import data, frames, lost_names, native, nearby, signatures, wording
from bisect_deps.evidence.explaining.deprecations import deprecation_of
from bisect_deps.evidence.explaining.failure import Failure
from bisect_deps.evidence.explaining.findings import FAINT, STRONG, Finding
from bisect_deps.evidence.explaining.moves import move_of
from bisect_deps.evidence.explaining.releases import Releases
from bisect_deps.evidence.listings import Listing
from bisect_deps.model.explanations import Hunk, Moved
from bisect_deps.model.functions import MODULE_BODY

Rule = Callable[[Failure, Releases], Iterable[Finding]]

_POINTED_AT: tuple[Rule, ...] = (
    frames.changed_frames,
    lost_names.lost_modules,
    lost_names.lost_names,
    signatures.changed_signatures,
    data.lost_files,
    native.lost_libraries,
    native.lost_symbols,
    wording.new_wording,
)
_NEAR: tuple[Rule, ...] = (nearby.changes_nearby, data.changed_phrases, data.opened_files, native.changed_libraries)
_MOST_HUNKS = 3
_LEAST_SHARE_OF_THE_BEST = 0.62
_WEIGHT_IN_A_FILE_SHOWN = 0.75


@dataclass(frozen=True)
class Explanation:
    hunks: list[Hunk]  # the most telling first
    moved: Moved | None
    deprecation: str | None
    names: list[str]  # what it is about: the missing names, and then the changed definitions, unqualified


def explain(failure: Failure, pairs: Sequence[tuple[Listing, Listing]]) -> Explanation:
    """Explain a failure by the good and the bad release of the culprit, and of each package that moves with it."""
    packages = [Releases(old, new, is_typed=failure.is_type_check) for old, new in pairs]
    findings = _findings(_POINTED_AT, failure, packages)
    if not any(finding.score >= STRONG for finding in findings):
        findings |= _findings(_NEAR, failure, packages)
    chosen = _choose(list(findings))
    if not chosen:
        return Explanation([], None, None, [missing.name for missing in failure.missing])
    losses = [finding for finding in chosen if finding.missing]
    moves = (move_of(finding, findings[finding]) for finding in losses if finding.score >= STRONG)
    warnings = (deprecation_of(finding, failure, findings[finding]) for finding in losses or list(chosen)[:1])
    names = [finding.missing for finding in losses] + [missing.name for missing in failure.missing]
    names += [finding.edit.either.short_name for finding in chosen if finding.edit]
    return Explanation(
        hunks=list(chosen.values()),
        moved=next(filter(None, moves), None),
        deprecation=next(filter(None, warnings), None),
        names=[name for name in dict.fromkeys(names) if name != MODULE_BODY],
    )


def _findings(rules: Sequence[Rule], failure: Failure, packages: Sequence[Releases]) -> dict[Finding, Releases]:
    return {finding: releases for releases in packages for rule in rules for finding in rule(failure, releases)}


def _choose(findings: Sequence[Finding]) -> dict[Finding, Hunk]:
    chosen: dict[Finding, Hunk] = {}

    def worth(finding: Finding) -> float:
        if any(finding.path == other.path for other in chosen):
            return finding.score * _WEIGHT_IN_A_FILE_SHOWN
        return finding.score

    left = [finding for finding in findings if finding.score >= FAINT]
    while left and len(chosen) < _MOST_HUNKS:
        best = max(left, key=worth)
        if chosen and worth(best) < _LEAST_SHARE_OF_THE_BEST * next(iter(chosen)).score:
            break
        left = [finding for finding in left if (finding.path, finding.edit) != (best.path, best.edit)]
        diff = best.diff()
        if diff and not any(_changed_lines(diff) <= _changed_lines(hunk.diff) for hunk in chosen.values()):
            chosen[best] = Hunk(best.path, diff, best.reason)
    return chosen


def _changed_lines(diff: str) -> set[str]:
    return {line for line in diff.split("\n") if line.startswith(("-", "+"))}
