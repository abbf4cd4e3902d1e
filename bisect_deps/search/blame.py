"""Keeps the list of causes straight as one hunt follows another, and gives each cause its tests."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from bisect_deps.model.readings import Reading, Verdict
from bisect_deps.search.answers import Cause, Edge
from bisect_deps.search.hunt import Hunt


def joined(hunt: Hunt, causes: Sequence[Cause], found: Sequence[Cause]) -> list[Cause]:
    """Add a hunt's causes. One for a package that is already blamed reaches further back, and takes its place."""
    earlier = {cause.key: cause for cause in causes}
    latest = [_in_place_of(hunt, earlier.pop(cause.key), cause) if cause.key in earlier else cause for cause in found]
    return [*earlier.values(), *latest]


def with_tests(hunt: Hunt, causes: Sequence[Cause], found: Sequence[Cause], without_them: Reading) -> list[Cause]:
    """Give a hunt's causes the tests that went well once they were reverted."""
    judge = hunt.tester.judge
    failures = judge.failures_on(hunt.graph.end)
    mended = {failure.test for failure in failures if without_them.compared_with(failure) is Verdict.PASS}
    keys = {cause.key for cause in found if _is_its_failure(hunt, causes, cause)}
    return [_also_breaking(cause, {hunt.target.test, *mended}) if cause.key in keys else cause for cause in causes]


def _is_its_failure(hunt: Hunt, causes: Sequence[Cause], found: Cause) -> bool:
    return any(cause.key == found.key and cause.signature == hunt.target for cause in causes)


def _also_breaking(cause: Cause, tests: set[str | None]) -> Cause:
    """Add the tests. The one whose error is reported comes first."""
    others = sorted(test for test in {*cause.tests, *tests} if test and test != cause.signature.test)
    return replace(cause, tests=(cause.signature.test, *others) if cause.signature.test else ())


def _in_place_of(hunt: Hunt, earlier: Cause, later: Cause) -> Cause:
    """Join two causes in one package. A test that fails only between the sides did not break BAD."""
    is_seen_in_bad = hunt.tester.known(hunt.catalogue.problem.sides.bad, later.signature) is Verdict.FAIL
    if not later.signature.test or is_seen_in_bad:
        return replace(later, tests=earlier.tests)
    edge = Edge(later.edge.passing, earlier.edge.failing)
    if {change.key.name for change in edge.changes} - earlier.names - later.names:
        return later
    untested = tuple(hunt.catalogue.between(edge.change(earlier.key)))
    return replace(earlier, edge=edge, untested=untested, otherwise=(later.edge.failing, hunt.graph.end))
