"""Whether a pin is still needed."""

from __future__ import annotations

from dataclasses import dataclass, replace

from bisect_deps.model.packages import Mix, Need, Package, parse_version
from bisect_deps.model.readings import Reading, Verdict
from bisect_deps.model.results import PinStatus
from bisect_deps.search.catalogue import Catalogue
from bisect_deps.search.fitting import Fitting
from bisect_deps.search.lab import Lab
from bisect_deps.search.requests import Steps


@dataclass(frozen=True)
class Question:
    pinned: Package
    limits: tuple[Need, ...] = ()  # what the files ask of other packages
    first_bad: Package | None = None
    consumer: Package | None = None
    consumer_version: str | None = None  # when the pin was made
    consumer_may_move: bool = True
    removed: bool = False  # the pin adds back a package that went missing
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


def newest(catalogue: Catalogue, package: Package) -> Steps[Package]:
    releases = [each.package for each in (yield from catalogue.eligible(package)) if not each.yanked]
    own = parse_version(package.version)
    latest = parse_version(releases[-1].version) if releases else None
    return releases[-1] if latest and own and latest > own else package


def examine(lab: Lab, catalogue: Catalogue, control: Mix, question: Question) -> Steps[Finding]:
    pinned, consumer = question.pinned, question.consumer
    on_control = yield from lab.test(control)
    if on_control.verdict is not Verdict.PASS:
        return Finding(PinStatus.UNKNOWN, f"the canary does not pass with the pin in place: {_why(on_control)}")
    latest = yield from newest(catalogue, pinned.at(pinned.version))
    if latest.version == pinned.version and not (pinned.url or question.removed or question.is_floor):
        return Finding(PinStatus.NEEDED, f"no release of {pinned.name} after {pinned.version} is there to try")
    unpinned = None if question.removed else latest
    label, tried = (
        (f"{unpinned.name} {unpinned.version}", unpinned.version) if unpinned else (f"no {pinned.name}", None)
    )
    attempts = [{pinned.key: unpinned}]
    if consumer and question.consumer_may_move and (adapted := (yield from newest(catalogue, consumer))) != consumer:
        attempts.append({pinned.key: unpinned, consumer.key: adapted})
    findings = []
    for wishes in attempts:
        fitting = Fitting(catalogue, limits=question.limits)
        if not (mix := (yield from fitting.fit(control, wishes))):
            findings.append(Finding(PinStatus.UNKNOWN, f"{label} cannot be installed", blocker=fitting.blocker))
        elif (reading := (yield from lab.test(mix))).verdict is Verdict.PASS:
            return replace((yield from _after_a_pass(lab, catalogue, mix, question, label)), tried=tried)
        elif reading.verdict is Verdict.FAIL:
            findings.append(Finding(PinStatus.NEEDED, f"the canary fails with {label}: {_why(reading)}", tried))
        else:
            findings.append(Finding(PinStatus.UNKNOWN, f"the canary cannot tell with {label}: {_why(reading)}", tried))
    return max(findings, key=lambda finding: finding.status is PinStatus.NEEDED)


def _why(reading: Reading) -> str:
    return reading.message or ""


def _after_a_pass(lab: Lab, catalogue: Catalogue, mix: Mix, question: Question, label: str) -> Steps[Finding]:
    """A canary that can no longer fail proves nothing."""
    first_bad, consumer = question.first_bad, mix.get(question.consumer.key) if question.consumer else None
    raised = consumer if consumer != question.consumer else None
    passes = f"the canary passes with {label}" + (f" and {raised.name} {raised.version}" if raised else "")
    removable = Finding(PinStatus.REMOVABLE, passes, passing=mix, consumer=raised)
    if not first_bad and not question.removed:
        return removable
    old = (yield from Fitting(catalogue).fit(mix, {first_bad.key: first_bad})) if first_bad else None
    verdict = (yield from lab.verdict(old, None)) if old else None
    if first_bad and verdict is Verdict.FAIL:
        return replace(removable, reason=f"{passes}, and still fails with {first_bad.requirement}", still_bad=True)
    if consumer and question.consumer_version and consumer.version != question.consumer_version:
        reason = f"{passes}; {consumer.name} has moved on from {question.consumer_version}"
        return replace(removable, reason=reason, still_bad=verdict is not Verdict.PASS)
    doubt = "it no longer fails on what broke it, which proves nothing; does it still test the same thing?"
    untested = first_bad and verdict is not Verdict.PASS and f"{first_bad.requirement} could not be tested"
    return Finding(PinStatus.UNKNOWN, f"{passes}, but {untested or doubt}")
