"""Finds a mix to stand in for GOOD, where today's code fails on GOOD because it needs some of BAD's packages.

Between the sides, one failure gives way to another. Halving finds the group of changes at which that happens. Either
the code needs that group, and GOOD takes it, or the group breaks the code, and BAD gives it up. The first mix that
passes ends this. It proves nothing: an ordinary search then runs between that mix and BAD.
"""

from __future__ import annotations

from bisect_deps.model.packages import Change, Mix
from bisect_deps.model.readings import Reading, Verdict
from bisect_deps.model.sides import Sides
from bisect_deps.search.catalogue import Catalogue
from bisect_deps.search.fitting import fit
from bisect_deps.search.graph import Graph, Group
from bisect_deps.search.halving import cuts
from bisect_deps.search.judges.plain import MakeJudge
from bisect_deps.search.problem import Problem
from bisect_deps.search.sources import Sources
from bisect_deps.search.tester import Tester
from bisect_deps.search.weights import Suspicion

MOST_MIXES = 20  # to try before giving up


class StandInSearch:
    def __init__(self, problem: Problem, sources: Sources, make_judge: MakeJudge) -> None:
        self._sides = problem.sides
        self._sources = sources
        self._make_judge = make_judge
        self._judge = make_judge(problem.sides, sources.verdicts.log)
        self._catalogue = Catalogue(problem, sources.packages)
        self._tried: set[Mix] = set()
        self._passing: Mix | None = None

    def passing_mix(self) -> Mix | None:
        """Return a mix between the sides on which today's code passes, if one can be found."""
        old, new = self._sides
        while not self._is_over and self._fail_differently(old, new):
            graph = self._catalogue.graph(old, new)
            group = self._group_that_ends_the_failure(graph)
            if not group:
                break
            with_group = graph.mix(graph.needed_by(group))
            if self._fail_differently(with_group, new):
                old = with_group
                continue
            if self._is_over:
                break
            without_group = graph.mix_without(group)
            if self._fail_differently(old, without_group):
                new = without_group
                continue
            # The code needs a newer release of this group than GOOD has, and an older one than BAD has.
            for change in graph.changes_in([group]):
                self._try_releases(change, without_group, new)
            break
        return self._passing

    def if_it_passes(self, mix: Mix) -> Mix | None:
        """Try a mix that was found in another way."""
        self._test(mix)
        return self._passing

    @property
    def _is_over(self) -> bool:
        return self._passing is not None or len(self._tried) >= MOST_MIXES

    def _test(self, mix: Mix) -> Reading:
        """Get the mix's verdict, and keep the mix if it would do as GOOD."""
        reading = Tester(self._sources.verdicts, self._judge).test(mix)
        self._tried.add(mix)
        # What a judge counts as a pass can depend on which mix is GOOD.
        as_good = Tester(self._sources.verdicts, self._make_judge(Sides(mix, self._sides.bad), self._judge.log))
        if as_good.known(mix) is Verdict.PASS and as_good.known(self._sides.bad) is Verdict.FAIL:
            self._passing = mix
        return reading

    def _fail_differently(self, first: Mix, second: Mix) -> bool:
        one, other = self._test(first), self._test(second)
        return one.verdict is Verdict.FAIL and other.verdict is Verdict.FAIL and one.signature != other.signature

    def _group_that_ends_the_failure(self, graph: Graph) -> Group | None:
        """Halve the groups for the one with which the failure of the graph's start is gone."""
        failure = self._test(graph.start).signature
        needed = self._suspicion(graph.end, graph.start)
        harmful = self._suspicion(graph.start, graph.end)
        # With what the code needs in front and what breaks it at the back, the mixes in between pass.
        wishes = sorted(graph.groups, key=lambda group: harmful.weight(group) / needed.weight(group))
        order = graph.in_order(wishes)
        low, high = 0, len(order)
        while high - low > 1:
            position = low + cuts([needed.weight(group) for group in order[low:high]], 1)[0]
            reading = self._test(graph.mix(order[:position]))
            if self._is_over or reading.verdict is Verdict.SKIP:
                return None
            if reading.signature == failure:
                low = position
            else:
                high = position
        return order[low]

    def _suspicion(self, other: Mix, failing: Mix) -> Suspicion:
        """Weigh the differences between two mixes by the failure of one of them."""
        changes = other.changes_to(failing)
        failure = self._test(failing).signature
        assert failure
        return Suspicion(changes, self._sources.evidence.clues(Sides(other, failing), failing, failure, changes))

    def _try_releases(self, change: Change, too_old: Mix, too_new: Mix) -> None:
        """Halve a package's releases for one that has neither the failure of `too_old` nor a later one."""
        failure = self._test(too_old).signature
        releases = self._catalogue.between(change)
        while releases and not self._is_over:
            middle = len(releases) // 2
            mix = fit(self._catalogue, too_new, {change.key: releases[middle].package})
            if not mix or self._test(mix).verdict is Verdict.SKIP:
                del releases[middle]
            elif self._test(mix).signature == failure:
                releases = releases[middle + 1 :]
            else:
                releases = releases[:middle]
