"""Whether a pin is still needed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from bisect_deps.model.packages import Mix, Need, Package
from bisect_deps.model.readings import Verdict
from bisect_deps.model.results import PinStatus
from bisect_deps.search.catalogue import Catalogue
from bisect_deps.search.fitting import Misfit, Wishes, fit, fit_within
from bisect_deps.search.tester import Tester


@dataclass(frozen=True)
class Question:
    control: Mix  # the environment with the pin in force
    pinned: Package
    limits: tuple[Need, ...] = ()  # what the files ask of other packages
    first_bad: Package | None = None
    consumer: Package | None = None
    consumer_version: str | None = None  # when the pin was made
    consumer_may_move: bool = True
    adds_back: bool = False  # the pin adds back a package that went missing
    is_floor: bool = False


@dataclass(frozen=True)
class Finding:
    status: PinStatus
    reason: str
    tried: str | None = None
    passing: Mix | None = None
    blocker: str | None = None
    still_bad: bool = False  # the first bad release still fails
    consumer: Package | None = None  # the newer consumer that it takes


def examine(tester: Tester, catalogue: Catalogue, question: Question) -> Finding:
    """Test the pin's environment, then the newest release, then that release with the consumer's newest."""
    pinned, consumer = question.pinned, question.consumer
    on_control = tester.test(question.control)
    if on_control.verdict is not Verdict.PASS:
        return Finding(PinStatus.UNKNOWN, f"the canary does not pass with the pin in place: {on_control.message}")
    from_index = pinned.at(pinned.version)
    newest = catalogue.newest(from_index)
    if not newest and not (pinned.url or question.adds_back or question.is_floor):
        return Finding(PinStatus.NEEDED, f"no release of {pinned.name} after {pinned.version} is there to try")

    unpinned = None if question.adds_back else newest or from_index
    attempts: list[Wishes] = [{pinned.key: unpinned}]
    if consumer and question.consumer_may_move and (adapted := catalogue.newest(consumer)):
        attempts.append({pinned.key: unpinned, consumer.key: adapted})
    findings = []
    for wishes in attempts:
        mix = fit_within(catalogue, question.control, wishes, question.limits)
        label = f"{unpinned.name} {unpinned.version}" if unpinned else f"no {pinned.name}"
        if isinstance(mix, Misfit):
            findings.append(Finding(PinStatus.UNKNOWN, f"{label} cannot be installed", blocker=mix.blocker))
            continue
        tried = unpinned.version if unpinned else None
        reading = tester.test(mix)
        if reading.verdict is Verdict.PASS:
            return replace(_after_a_pass(tester, catalogue, question, mix, label), tried=tried)
        if reading.verdict is Verdict.FAIL:
            findings.append(Finding(PinStatus.NEEDED, f"the canary fails with {label}: {reading.message}", tried))
        else:
            reason = f"the canary cannot tell with {label}: {reading.message}"
            findings.append(Finding(PinStatus.UNKNOWN, reason, tried))
    return _most_definite(findings)


def _most_definite(findings: Sequence[Finding]) -> Finding:
    for finding in findings:
        if finding.status is PinStatus.NEEDED:
            return finding
    return findings[0]


def _after_a_pass(tester: Tester, catalogue: Catalogue, question: Question, mix: Mix, label: str) -> Finding:
    """Decide whether a pass without the pin counts. A canary that can no longer fail proves nothing."""
    first_bad = question.first_bad
    consumer = mix.get(question.consumer.key) if question.consumer else None
    removable = Finding(PinStatus.REMOVABLE, f"the canary passes with {label}", passing=mix)
    if consumer and consumer != question.consumer:
        reason = f"{removable.reason} and {consumer.name} {consumer.version}"
        removable = replace(removable, reason=reason, consumer=consumer)
    passes = removable.reason
    if not first_bad and not question.adds_back:
        return removable

    on_first_bad = None
    if first_bad and (old := fit(catalogue, mix, {first_bad.key: first_bad})):
        on_first_bad = tester.verdict(old)
    if first_bad and on_first_bad is Verdict.FAIL:
        return replace(removable, reason=f"{passes}, and still fails with {first_bad.requirement}", still_bad=True)
    if consumer and question.consumer_version and consumer.version != question.consumer_version:
        reason = f"{passes}; {consumer.name} has moved on from {question.consumer_version}"
        return replace(removable, reason=reason, still_bad=on_first_bad is not Verdict.PASS)
    if first_bad and on_first_bad is not Verdict.PASS:
        return Finding(PinStatus.UNKNOWN, f"{passes}, but {first_bad.requirement} could not be tested")
    doubt = "it no longer fails on what broke it, which proves nothing; does it still test the same thing?"
    return Finding(PinStatus.UNKNOWN, f"{passes}, but {doubt}")
