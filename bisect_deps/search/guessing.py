"""The short way to an answer: take the favourite back in BAD, before GOOD has run at all.

A guess only chooses which mixes to run. What it returns has been through `proof.py` like any other cause, and when
anything is not as the guess expects, the whole search takes over with the runs that there are.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from bisect_deps.model.readings import FailureKind, Reading, Verdict
from bisect_deps.search import blame, proof, shortcuts
from bisect_deps.search.answers import Cause, Edge, Stuck
from bisect_deps.search.catalogue import Catalogue
from bisect_deps.search.halving import Halving
from bisect_deps.search.hunt import Hunt
from bisect_deps.search.reverting import bad_without
from bisect_deps.search.sources import Sources
from bisect_deps.search.tester import Tester


@dataclass(frozen=True)
class Guess:
    """An edge that the favourite crosses, and its cause if that explains all of BAD's failure."""

    hunt: Hunt
    edge: Edge
    cause: Cause | None


def guess(tester: Tester, catalogue: Catalogue, sources: Sources) -> Guess | None:
    """Bet on the favourite. Return None if there is none, or if BAD fails without it too."""
    problem = catalogue.problem
    if not problem.guesses or problem.waypoints or tester.judge.repeats or tester.known(problem.sides.good):
        return None
    if tester.jobs > 1 and not problem.lean:  # GOOD then runs beside BAD, and costs no time
        return None
    hunt = _hunt_from_report(tester, catalogue, sources) or _hunt_from_run(tester, catalogue, sources)
    if not hunt:
        return None
    edge = shortcuts.favourite_taken_back(hunt)
    if not edge:
        return None
    try:
        return Guess(hunt, edge, _cause_of(hunt, edge))
    except Stuck:
        return None


def seen_on_good(hunt: Hunt, cause: Cause) -> Cause | None:
    """Return the cause with the proof that it fails on GOOD, or None if it passes there and so has a partner."""
    alone = proof.good_with(hunt, cause)
    verdict = hunt.tester.verdict(alone, hunt.target)
    if verdict is Verdict.PASS:
        return None
    if verdict is Verdict.FAIL:
        return replace(cause, alone=alone)
    return cause


def _hunt_from_run(tester: Tester, catalogue: Catalogue, sources: Sources) -> Hunt | None:
    bad = catalogue.problem.sides.bad
    reading = tester.test(bad)
    if not reading.signature or _needs_good(reading, catalogue):
        return None
    return Hunt.of(bad, reading.signature, tester, catalogue, sources)


def _hunt_from_report(tester: Tester, catalogue: Catalogue, sources: Sources) -> Hunt | None:
    """Run the release that the reported failure points at. If it fails in that way, the report stands in for BAD."""
    bad, log = catalogue.problem.sides.bad, tester.judge.log
    if not log.report or not log.report.reading.signature or log.report.mix != bad:
        return None
    hunt = Hunt.of(bad, log.report.reading.signature, tester, catalogue, sources)
    route = shortcuts.favourites_route(hunt)
    if not route or max(route.weights) <= sum(route.weights) / 2:
        return None
    position = route.weights.index(max(route.weights)) + 1
    mix = route.mix_at(position, Halving(tester, route, None))
    if not mix:
        return None
    reading = tester.test(mix)
    if not reading.signature or _needs_good(reading, catalogue) or not sources.fails_as_reported(log.of(mix)[-1]):
        return None
    log.rely_on_report()
    return replace(hunt, target=reading.signature, route=route)


def _needs_good(reading: Reading, catalogue: Catalogue) -> bool:
    """Whether it takes a run of GOOD to make sense of this failure."""
    assert reading.signature
    if reading.signature.unexpected or reading.signature.kind is FailureKind.LEAK:
        return True
    # GOOD shows which of a suite's tests count, and then short runs of those can follow.
    is_suite = reading.tests is not None and len(reading.tests.passed) + len(reading.tests.failed) > 1
    return is_suite and not catalogue.problem.lean


def _cause_of(hunt: Hunt, edge: Edge) -> Cause | None:
    """Prove the edge's cause. Return None unless BAD passes without it, and the failure was no single event."""
    tester = hunt.tester
    cause = proof.narrow_to_cause(hunt, edge, edge.changes)
    without = bad_without(tester, hunt.catalogue, [cause])
    if not without or tester.verdict(without) is not Verdict.PASS or _is_printed_by_a_pass(hunt, cause):
        return None
    (cause,) = blame.with_tests(hunt, [cause], [cause], tester.test(without))
    if proof.has_failed_twice(hunt):
        return cause
    confirmed = seen_on_good(hunt, cause)
    return confirmed if confirmed and confirmed.alone else None


def _is_printed_by_a_pass(hunt: Hunt, cause: Cause) -> bool:
    """Whether the passing mix survives the error that was taken for the failure. GOOD then shows the real one."""
    log = hunt.tester.judge.log
    failed, passed = log.of(cause.edge.failing)[-1].reading, log.of(cause.edge.passing)[-1].reading
    return bool(failed.signature_without and failed.signature_without(passed.survived) != failed.signature)
