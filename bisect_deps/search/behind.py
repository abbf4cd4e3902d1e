"""Proves a cause that cannot be tested alone, because it requires a release that fails in another way."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from bisect_deps.model.packages import ChangeKind, Key, Mix, Package
from bisect_deps.model.readings import Verdict
from bisect_deps.search.answers import Blocked, Cause, Edge
from bisect_deps.search.fitting import fit
from bisect_deps.search.halving import Halving
from bisect_deps.search.hunt import Hunt
from bisect_deps.search.proof import prove_causes
from bisect_deps.search.releases import ReleaseRoute, narrow_releases


def prove_with_blockers(hunt: Hunt) -> list[Cause]:
    """Prove the hunt's causes. If another failure is in the way, prove that one's, and say what stands behind it."""
    try:
        return prove_causes(hunt)
    except Blocked as blocked:
        in_front = prove_with_blockers(_hunt_on(hunt, blocked.in_front))
        if _only_follows(blocked.step, in_front) or _may_only_reveal_it(hunt, blocked.step, in_front):
            return in_front
        return _joined(hunt, in_front, _cause_behind(hunt, blocked.step))


def _joined(hunt: Hunt, in_front: list[Cause], cause: Cause) -> list[Cause]:
    """Add the cause. Its first bad release may ask for less than BAD's, and then it can be tested alone after all."""
    if freed := _without(hunt, cause, in_front):
        verdict = hunt.tester.verdict(freed, hunt.target)
        if verdict is Verdict.PASS:  # so it does no harm of its own
            return in_front
        if verdict is Verdict.FAIL and freed != hunt.graph.end:
            on_its_own = Hunt.of(freed, hunt.target, hunt.tester, hunt.catalogue, hunt.sources)
            return [*in_front, *prove_causes(on_its_own)]
    first, *others = in_front
    return [replace(first, behind_it=(*first.behind_it, cause)), *others]


def _only_follows(step: Edge, in_front: Sequence[Cause]) -> bool:
    """Whether all are downgrades. An ancient release brings ancient dependencies, and they are one cause."""
    changes = [*step.changes, *(cause.change for cause in in_front)]
    return all(change.kind is ChangeKind.DOWNGRADED for change in changes)


def _may_only_reveal_it(hunt: Hunt, step: Edge, in_front: Sequence[Cause]) -> bool:
    """Whether the step may only get past the other failure, to a second fault of the cause in front."""
    names = {change.key.name for change in step.changes}
    for cause in in_front:
        if hunt.suspicion.is_named(cause.key) and not any(hunt.suspicion.is_named(Key(name)) for name in names):
            return True
        consumer = hunt.sources.evidence.consumer(cause.edge.failing, cause.signature, cause.names)
        if consumer and consumer.package in names:  # the other failure is only that of an old package beside a new one
            return True
    return False


def _hunt_on(hunt: Hunt, failing: Mix) -> Hunt:
    failure = hunt.tester.test(failing, hunt.target).signature
    assert failure
    return Hunt.of(failing, failure, hunt.tester, hunt.catalogue, hunt.sources)


def _cause_behind(hunt: Hunt, step: Edge) -> Cause:
    """Find the release at which the other failure turns into the hunt's."""
    lead = hunt.lead_first([change.key for change in step.changes], step)[0]
    route = ReleaseRoute.of(hunt, step.change(lead), step.failing)
    tested = {0: step.passing, len(route.weights): step.failing}
    halving = Halving(hunt.tester, route, hunt.target, tested=tested, others_pass=True)
    narrow_releases(hunt, route, halving)
    edge = halving.edge
    hunt.tester.settle([edge.passing, edge.failing], hunt.target, firm=True)
    untested = tuple(hunt.catalogue.between(edge.change(lead)))
    return Cause(lead, edge, hunt.target, untested, named=hunt.suspicion.is_named(lead))


def _without(hunt: Hunt, cause: Cause, in_front: Sequence[Cause]) -> Mix | None:
    """Return a mix that has the cause and none of those in front of it, if one holds together."""
    wishes: dict[Key, Package | None] = {each.key: each.change.good for each in in_front}
    wishes[cause.key] = cause.change.bad
    return fit(hunt.catalogue, cause.edge.failing, wishes, sides_only=True)
