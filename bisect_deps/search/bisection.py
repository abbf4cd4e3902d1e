"""The whole search: test the sides, hunt causes until BAD passes without them, and check the explanation."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, islice

from bisect_deps.model.packages import Mix
from bisect_deps.model.readings import Verdict
from bisect_deps.search.answers import CONTRADICTION, Answer, Cause, Ending, Problem, Stuck
from bisect_deps.search.catalogue import Catalogue
from bisect_deps.search.fitting import Fitting
from bisect_deps.search.hunt import hunt
from bisect_deps.search.judges import Revised
from bisect_deps.search.lab import Lab
from bisect_deps.search.line import halvings
from bisect_deps.search.remedy import prescribe, reverted
from bisect_deps.search.requests import Progress, Steps

MOST_HUNTS = 8
CROSS_CHECKS = 3
LEAST_CONFIDENCE = 0.98


def search(problem: Problem, lab: Lab) -> Steps[Answer]:
    catalogue = Catalogue(problem)
    while True:
        try:
            return (yield from compare_sides(problem, lab)) or (yield from _explain(catalogue, lab))
        except Revised:
            continue  # the runs are kept, so going over the same ground costs nothing
        except Stuck as stuck:
            return Answer(Ending.STUCK, stuck.reason, suspects=stuck.suspects)


def compare_sides(problem: Problem, lab: Lab) -> Steps[Answer | None]:
    good, bad, judge = problem.good, problem.bad, lab.judge
    judge.good, judge.bad = good, bad
    changes = tuple(good.changes_to(bad))
    yield Progress(len(changes), halvings(len(changes) or 1) + 4)

    def moot(_: Mix) -> bool:
        return lab.known(good, None) in (Verdict.FAIL, Verdict.SKIP) or lab.known(bad, None) is Verdict.SKIP

    yield from lab.settle([good, bad], moot=moot)
    for name, side in ("GOOD", good), ("BAD", bad):
        reading = judge.verdict(side)
        why = (reading and reading.message) or ""
        if reading and reading.verdict is Verdict.SKIP:
            return Answer(Ending.STUCK, f"{name} could not be tested: {why}", suspects=changes, shown_by=side)
        if reading and reading.verdict is Verdict.FAIL and side is good:
            return Answer(Ending.GOOD_FAILS, f"the canary fails on GOOD: {why}", shown_by=good)
    on_bad = judge.verdict(bad)
    if on_bad and on_bad.signature and on_bad.signature.unexpected:
        reason = f"BAD fails, but not as --expect says: {on_bad.signature.message}"
        return Answer(Ending.ALIKE, reason, shown_by=bad)
    if judge.alike:
        return Answer(Ending.ALIKE, f"the sides cannot be told apart: {judge.alike}", shown_by=bad)
    if lab.known(bad, None) is Verdict.PASS:
        return Answer(Ending.BAD_PASSES, "the canary passes on BAD", shown_by=bad)
    return None


def _explain(catalogue: Catalogue, lab: Lab) -> Steps[Answer]:
    problem = catalogue.problem
    causes: list[Cause] = []
    top, tops = problem.bad, []
    unfinished: Stuck | None = None
    reading = lab.judge.verdict(top)
    while reading and reading.verdict is Verdict.FAIL and reading.signature:
        tops.append(top)
        try:
            found = yield from hunt(lab, catalogue, top, reading.signature)
            causes = [cause for cause in causes if all(cause.key != other.key for other in found)] + found
            top = (yield from reverted(catalogue, causes)) or top
            if top in tops or len(tops) == MOST_HUNTS:
                raise Stuck("BAD still fails without the causes found", problem.good.changes_to(top))
        except Stuck as stuck:
            # The same failure again may be the real one, or a flaky canary's. Another failure leaves ours proven.
            if not causes or any(cause.signature == reading.signature for cause in causes):
                raise
            unfinished = stuck
            break
        reading = yield from lab.test(top)
        if any(_shares_failure(cause, causes) for cause in causes):
            yield from lab.doubt_lone_sides()
    causes = yield from _drop_explained(catalogue, lab, causes)
    yield from _cross_check(catalogue, lab, causes)
    remedies, fixed = yield from prescribe(lab, catalogue, causes)
    decisive = [mix for cause in causes for mix in (cause.edge.passing, cause.edge.failing)]
    yield from lab.settle(decisive, firm=True)
    confidence = lab.judge.confidence(decisive)
    if confidence is not None and confidence < LEAST_CONFIDENCE:
        raise Stuck(
            f"the runs are too noisy: the confidence is only {confidence:.0%}", [each.change for each in causes]
        )
    answer = Answer(Ending.FOUND, remedies=tuple(remedies), fixed=fixed, confidence=confidence)
    return replace(answer, reason=unfinished.reason, suspects=unfinished.suspects) if unfinished else answer


def _shares_failure(cause: Cause, causes: Sequence[Cause]) -> bool:
    return any(other is not cause and other.signature == cause.signature for other in causes)


def _drop_explained(catalogue: Catalogue, lab: Lab, causes: list[Cause]) -> Steps[list[Cause]]:
    """A change can fail alone and be harmless in BAD, where another change has adapted to it."""
    for cause in causes[:-1]:
        rest = [other for other in causes if other is not cause and other.key not in cause.partners]
        if cause in causes and _shares_failure(cause, rest):
            mix = yield from reverted(catalogue, rest)
            if mix and (yield from lab.verdict(mix, None)) is Verdict.PASS:
                causes = rest
    return causes


def _cross_check(catalogue: Catalogue, lab: Lab, causes: Sequence[Cause]) -> Steps[None]:
    """Enough causes explain any noise, so such an explanation must predict runs that it has not seen."""
    problem = catalogue.problem
    doubtful = [cause for cause in causes if _shares_failure(cause, causes) and not cause.named]
    if doubtful:
        lab.judge.raise_the_bar()
    if not doubtful or lab.judge.repeats:
        return
    graph = yield from catalogue.graph(problem.good, problem.bad)
    guilty = {graph.group_of[cause.key] for cause in causes if cause.key in graph.group_of}
    bystanders = [group for group in graph.groups if guilty.isdisjoint(graph.needing(group) | graph.needed_by(group))]
    for cause in doubtful:
        # Taking a change out of a passing mix leaves it passing, and adding one to a failing mix leaves it failing.
        lighter = (
            (cause.edge.passing.swap({each.key: each.good for each in graph.changes_in(graph.needing(group))}), False)
            for group in bystanders
        )
        heavier = (
            (cause.edge.failing.swap({each.key: each.bad for each in graph.changes_in(graph.needed_by(group))}), True)
            for group in bystanders
        )
        predictions = chain(lighter, heavier) if cause.partners else chain(heavier, lighter)
        checks = 0
        for mix, fails in islice(predictions, 200):
            if checks == CROSS_CHECKS or lab.known(mix, None) or not (yield from _holds_together(catalogue, mix)):
                continue
            checks += 1
            if (yield from lab.verdict(mix, cause.signature)) is (Verdict.PASS if fails else Verdict.FAIL):
                raise Stuck(CONTRADICTION, list(graph.changes.values()))


def _holds_together(catalogue: Catalogue, mix: Mix) -> Steps[bool]:
    wishes = {change.key: change.bad for change in catalogue.problem.good.changes_to(mix)}
    return (yield from Fitting(catalogue, sides_only=True).fit(catalogue.problem.good, wishes)) == mix
