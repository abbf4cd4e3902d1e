"""Further tests of an explanation that has several causes. Enough causes can explain any noise."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import chain, islice

from bisect_deps.model.packages import Mix
from bisect_deps.model.readings import Verdict
from bisect_deps.search.answers import CONTRADICTION, Cause, Stuck
from bisect_deps.search.catalogue import Catalogue
from bisect_deps.search.fitting import fit
from bisect_deps.search.graph import Graph, Group
from bisect_deps.search.reverting import bad_without
from bisect_deps.search.tester import Tester

PREDICTIONS_TO_RUN = 3  # for each cause
PREDICTIONS_TO_CONSIDER = 200


def shares_failure(cause: Cause, causes: Sequence[Cause]) -> bool:
    """Whether another of these causes has the same failure."""
    return any(other is not cause and other.signature == cause.signature for other in causes)


def repeat_lone_sides(tester: Tester) -> None:
    """Run a side again if no other mix has its verdict, and raise Stuck if the new run disagrees.

    The side may have had its verdict by chance, and then every change would look guilty.
    """
    judge = tester.judge
    if judge.repeats:
        return
    for side in judge.sides:
        verdict = tester.known(side)
        agreeing = [mix for mix in judge.log.mixes if tester.known(mix) is verdict]
        if len(agreeing) > 1 or side in tester.repeated:
            continue
        if tester.run_once_more(side) not in (verdict, Verdict.SKIP):
            raise Stuck(CONTRADICTION, judge.sides.changes)


def drop_harmless(tester: Tester, catalogue: Catalogue, causes: Sequence[Cause]) -> list[Cause]:
    """Drop each cause that BAD can keep. It fails alone, but in BAD another change has adapted to it."""
    kept = list(causes)
    for cause in causes[:-1]:
        others = [other for other in kept if other is not cause and other.key not in cause.partners]
        if cause in kept and shares_failure(cause, others):
            mix = bad_without(tester, catalogue, others)
            if mix and tester.verdict(mix) is Verdict.PASS:
                kept = others
    return kept


def check_predictions(tester: Tester, catalogue: Catalogue, causes: Sequence[Cause]) -> None:
    """Run mixes whose verdicts the causes predict, and raise Stuck if one disagrees.

    Only causes that share a failure which does not name them need this. A judge that repeats runs asks for longer
    odds in its place.
    """
    doubtful = [cause for cause in causes if shares_failure(cause, causes) and not cause.named]
    if not doubtful:
        return
    if tester.judge.repeats:
        tester.raise_the_bar()
        return
    sides = catalogue.problem.sides
    graph = catalogue.graph(sides.good, sides.bad)
    bystanders = _bystanders(graph, causes)
    for cause in doubtful:
        checked = 0
        for mix, refutation in islice(_predictions(graph, cause, bystanders), PREDICTIONS_TO_CONSIDER):
            if tester.known(mix) or not _holds_together(catalogue, mix):
                continue
            if tester.verdict(mix, cause.signature) is refutation:
                raise Stuck(CONTRADICTION, sides.changes)
            checked += 1
            if checked == PREDICTIONS_TO_RUN:
                break


def _bystanders(graph: Graph, causes: Sequence[Cause]) -> list[Group]:
    """Return the groups that can be applied or reverted without moving a cause."""
    guilty = {graph.group_of[cause.key] for cause in causes if cause.key in graph.group_of}
    return [group for group in graph.groups if guilty.isdisjoint(graph.needing(group) | graph.needed_by(group))]


def _predictions(graph: Graph, cause: Cause, bystanders: Sequence[Group]) -> Iterator[tuple[Mix, Verdict]]:
    """Yield mixes, each with the verdict that would refute the cause."""

    def passing_with_fewer_changes() -> Iterator[tuple[Mix, Verdict]]:
        for group in bystanders:
            yield cause.edge.passing.reverting(graph.changes_in(graph.needing(group))), Verdict.FAIL

    def failing_with_more_changes() -> Iterator[tuple[Mix, Verdict]]:
        for group in bystanders:
            yield cause.edge.failing.applying(graph.changes_in(graph.needed_by(group))), Verdict.PASS

    # Chance failures make up partners, and chance passes make up separate causes.
    if cause.partners:
        return chain(passing_with_fewer_changes(), failing_with_more_changes())
    return chain(failing_with_more_changes(), passing_with_fewer_changes())


def _holds_together(catalogue: Catalogue, mix: Mix) -> bool:
    good = catalogue.problem.sides.good
    wishes = {change.key: change.bad for change in good.changes_to(mix)}
    return fit(catalogue, good, wishes, sides_only=True) == mix
