"""Turns what the search proved into culprits as the user reads them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from bisect_deps.model.diffs import ListedChange
from bisect_deps.model.packages import Change, ChangeKind, Key, Mix, Release
from bisect_deps.model.pins import Pin
from bisect_deps.model.readings import Verdict
from bisect_deps.model.releases import release_of
from bisect_deps.model.results import Consumer, Culprit, ForcedBy, Forward, NextFailure, PinKind, Proof
from bisect_deps.redaction import without_login
from bisect_deps.report import advice
from bisect_deps.report.looser_pins import looser_pins
from bisect_deps.report.metrics import metric_shift
from bisect_deps.report.mixes import describe_mix
from bisect_deps.report.releases import known_bad_versions, timeline_of
from bisect_deps.search.answers import Answer, Cause, Edge, Forcing, HarmfulClash, Remedy, Setback
from bisect_deps.search.boundaries import Boundary

# The kinds of link that we show, each with the words by which a project labels it.
_LINK_LABELS = {
    "changelog": "change|release|news|history",
    "issues": "issue|bug|tracker",
    "source": "source|repo|code|home",
}


@dataclass(frozen=True)
class Background:
    """What is known of a culprit from the index and from its files, and not from runs."""

    releases: Sequence[Release]
    releases_searched: bool  # the releases between the proof's two were all considered
    published: datetime | None
    required_by: list[str]
    consumer: Consumer | None
    project_urls: Sequence[tuple[str, str]]  # each with its label
    page: str | None  # the first bad release's, for people
    used_at: str | None
    setback_at: str | None  # the project's file and line at which the cause's setback fails
    lost_name: str | None  # what the error says is missing
    consumer_lacks_it: bool  # the consumer is too old to have that name, and does not use it
    tests: list[str]
    metric_pattern: str | None


def describe_culprit(remedy: Remedy, pins: Sequence[Pin], background: Background, answer: Answer) -> Culprit:
    cause = remedy.cause
    whole = answer.sides.change(cause.key)
    timeline = timeline_of(remedy, answer, background.releases)
    culprit = replace(
        _as_proven(cause, background, answer),
        moves_with=_other_names(remedy.moves_with, cause),
        only_with=_other_names(cause.partners, cause),
        fixed_in=remedy.fixed_in.version if remedy.fixed_in else None,
        pin=[str(pin) for pin in pins],
        pin_kind=_pin_kind(whole, pins),
        known_bad=known_bad_versions(remedy, answer, timeline),
        proof=_proof(remedy, answer),
        timeline=timeline,
        forward=_forward(remedy),
        next_failure=_next_failure(cause.setback, background.setback_at),
        forced_by=_forced_by(remedy.forcing),
        metric=metric_shift(background.metric_pattern, cause, answer.judge),
    )
    return replace(
        culprit,
        remove_when=advice.removal_condition(
            culprit, remedy, background.lost_name, consumer_lacks_it=background.consumer_lacks_it
        ),
        advice=advice.advice_for(culprit, remedy),
        looser_pins=looser_pins(culprit, remedy, background.releases),
    )


def describe_behind(cause: Cause, in_front: Cause, background: Background, answer: Answer) -> Culprit:
    """Describe a cause that requires another. It needs no pin, since the other's holds it back."""
    keys = [cause.key, in_front.key]
    return replace(
        _as_proven(cause, background, answer),
        behind=in_front.key.name,
        proof=[_proof_row(mix, answer, keys, cause) for mix in (cause.edge.failing, cause.edge.passing)],
        advice=f"The pin for {in_front.key.name} keeps this release of {cause.key.name} out too.",
    )


def _as_proven(cause: Cause, background: Background, answer: Answer) -> Culprit:
    """Describe what broke, with nothing about its fix."""
    listed = ListedChange.of(answer.sides.change(cause.key))
    culprit = Culprit(
        listed.package,
        listed.change,
        listed.good,
        listed.bad,
        error=_error_at_the_edge(cause, answer),
        seen_in_bad=_is_seen_in_bad(cause, answer),
        required_by=background.required_by,
        lead_is_guess=cause.lead_is_guess,
        consumer=background.consumer,
        links=_links(cause.change, background),
        used_at=background.used_at,
        tests=background.tests,
    )
    if not background.releases_searched:
        return culprit
    return _with_first_failing(_with_boundary(culprit, cause, background.published), cause, answer)


def describe_clash(clash: HarmfulClash, required_by: list[str], answer: Answer) -> Culprit:
    listed = ListedChange.of(answer.sides.change(Key(clash.harmful)))
    failure = answer.judge.bads_failure
    keys = [Key(clash.harmful), Key(clash.harmless)]
    proof = [_proof_row(mix, answer, keys, cause=None) for mix in (clash.edge.failing, clash.edge.passing)]
    if clash.without:
        without = describe_mix(clash.without, answer.sides, answer.sides.bad)
        proof.append(Proof(without, Verdict.PASS, None, _held(clash.without, keys)))
    return Culprit(
        clash.harmful,
        ChangeKind.CLASH,
        listed.good,
        listed.bad,
        error=failure.message if failure else "",
        required_by=required_by,
        pin_kind=PinKind.REMOVE if clash.without else PinKind.FILE,
        remove_when=f"{clash.harmful} and {clash.harmless} no longer both ship {clash.path}",
        advice=advice.advice_for_clash(clash),
        proof=proof,
    )


def _with_boundary(culprit: Culprit, cause: Cause, published: datetime | None) -> Culprit:
    """Add the last good release, and the first bad one or the candidates for it."""
    boundary = ListedChange.of(cause.change)
    undecided = cause.undecided if cause.first_failing else cause.untested
    if undecided:
        candidates = [release.package.version for release in undecided] + [cause.change.either.label]
        return replace(culprit, last_good=boundary.good, candidates=candidates)
    return replace(culprit, last_good=boundary.good, first_bad=boundary.bad, published=published)


def _error_at_the_edge(cause: Cause, answer: Answer) -> str:
    """Return the error as the first bad release words it. One failure can hold other numbers in each release."""
    reading = answer.judge.verdict(cause.edge.failing, target=cause.signature)
    if reading and reading.signature and reading.signature == cause.signature:
        return reading.signature.message
    return cause.signature.message


def _with_first_failing(culprit: Culprit, cause: Cause, answer: Answer) -> Culprit:
    if not cause.first_failing:
        return replace(culprit, first_failing=culprit.first_bad)
    reading = answer.judge.verdict(cause.first_failing, target=cause.signature)
    assert reading
    return replace(culprit, first_failing=cause.untested[0].package.version, first_failing_error=reading.message)


def _forced_by(forcing: Forcing | None) -> ForcedBy | None:
    if not forcing:
        return None
    requirer, need = forcing.requirer, forcing.need
    reason = f"{requirer.name} {requirer.version} requires {need.name}{need.specifier}"
    return ForcedBy(forcing.release.name, forcing.release.version, reason)


def _forward(remedy: Remedy) -> Forward | None:
    if not remedy.forward:
        return None
    consumer = remedy.forward[0].good
    assert consumer
    return Forward(consumer.name, consumer.version)


def _next_failure(setback: Setback | None, place: str | None) -> NextFailure | None:
    if not setback:
        return None
    return NextFailure(setback.consumer.name, setback.consumer.version, setback.failure.message, place)


def _other_names(keys: Iterable[Key], cause: Cause) -> list[str]:
    return sorted({key.name for key in keys} - {cause.key.name})


def _pin_kind(whole: Change, pins: Sequence[Pin]) -> PinKind:
    if whole.kind is ChangeKind.BUILD_DEPENDENCY:
        return PinKind.BUILD_CONSTRAINT
    if not pins and whole.kind is ChangeKind.ADDED:
        return PinKind.REMOVE
    if pins and pins[0].url:
        return PinKind.FILE
    return PinKind.REQUIREMENT


def _links(change: Change, background: Background) -> Mapping[str, str]:
    links = {}
    if background.page:
        links["page"] = background.page
    release = release_of(background.releases, change.bad)
    if release and release.url and release.url.startswith("http"):
        links["release"] = without_login(release.url)
    for kind, words in _LINK_LABELS.items():
        for label, url in background.project_urls:
            if re.search(words, label.lower()) and url.startswith(("http://", "https://")):
                links.setdefault(kind, url)
    return links


def _proof(remedy: Remedy, answer: Answer) -> list[Proof]:
    """List the mixes that prove the cause, each once: GOOD with it, the edge, and BAD without it."""
    cause = remedy.cause
    keys = [cause.key, *(change.key for change in cause.edge.changes), *remedy.moves_with, *cause.partners]
    rows = {}
    if cause.alone:
        rows[cause.alone] = _proof_row(cause.alone, answer, keys, cause, answer.sides.good)
    for mix in cause.edge.failing, cause.first_failing, cause.edge.passing:
        if mix:
            rows.setdefault(mix, _proof_row(mix, answer, keys, cause))
    if answer.fixed:
        rows[answer.fixed] = _proof_row(answer.fixed, answer, keys, cause, answer.sides.bad)
    return list(rows.values())


def proof_of_commit(edge: Edge, boundary: Boundary, answer: Answer) -> list[Proof]:
    """List the mix with the commit, and the mix with its parent."""
    cause = Cause(boundary.key, edge, boundary.signature)
    keys = [boundary.key, *(change.key for change in edge.changes)]
    return [_proof_row(mix, answer, keys, cause) for mix in (edge.failing, edge.passing)]


def _proof_row(mix: Mix, answer: Answer, keys: Sequence[Key], cause: Cause | None, start: Mix | None = None) -> Proof:
    target = cause.signature if cause else None
    reading = answer.judge.verdict(mix, target=target)
    seen = answer.judge.log.most_telling(mix, target.test if target else None)
    verdict = reading.compared_with(target) if reading else Verdict.SKIP
    description = describe_mix(mix, answer.sides, start, cause.key if cause else None)
    return Proof(description, verdict, seen.log if seen else None, _held(mix, keys))


def _is_seen_in_bad(cause: Cause, answer: Answer) -> bool:
    on_bad = answer.judge.verdict(answer.sides.bad)
    if on_bad is None:
        return answer.judge.log.relies_on_report
    return on_bad.compared_with(cause.signature) is Verdict.FAIL


def _held(mix: Mix, keys: Sequence[Key]) -> list[str]:
    """Say which release of each of these packages the mix has, as in "lib 1.1" or "no plugin"."""
    held = []
    for key in keys:
        if package := mix.get(key):
            held.append(f"{key.name} {without_login(package.label)}")
        else:
            held.append(f"no {key.name}")
    return list(dict.fromkeys(held))
