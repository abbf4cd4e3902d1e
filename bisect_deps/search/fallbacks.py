"""The whole search: between the sides as given and, if those do not differ as they should, between other sides."""

from __future__ import annotations

from dataclasses import replace
from typing import Protocol

from bisect_deps.model.observations import Stage
from bisect_deps.model.packages import Change, Key, Mix
from bisect_deps.model.readings import Verdict
from bisect_deps.model.sides import Sides
from bisect_deps.search.answers import Answer, Edge, Ending, HarmfulClash, Stuck
from bisect_deps.search.bisection import check_sides, search_between
from bisect_deps.search.catalogue import Catalogue
from bisect_deps.search.fitting import fit
from bisect_deps.search.judges.plain import MakeJudge
from bisect_deps.search.newer_code import StandInSearch
from bisect_deps.search.problem import Problem
from bisect_deps.search.sources import Sources
from bisect_deps.search.tester import Tester

MOST_LISTED = 12
STAND_IN = "updated GOOD"  # the name of the mix that takes the place of a GOOD which is too old for the code
_SEARCHED = (Ending.FOUND, Ending.STUCK)  # the sides did differ as they should


class OldCodeSource(Protocol):
    """The code with which GOOD passed, where that is known and is not today's."""

    def breaking_changes(self, problem: Problem, make_judge: MakeJudge) -> list[Change]:
        """Return the changes that BAD has to give up for that code to pass."""


def search(problem: Problem, sources: Sources, make_judge: MakeJudge, old_code: OldCodeSource | None = None) -> Answer:
    """Find what broke the canary."""
    fallbacks = _Fallbacks(problem, sources, make_judge)
    answer = search_between(problem, sources, make_judge)
    if answer.ending is Ending.GOOD_FAILS and old_code:
        answer = fallbacks.with_what_the_code_needs(old_code) or answer
    if answer.ending in (Ending.BAD_PASSES, Ending.ALIKE, Ending.IDENTICAL):
        answer = fallbacks.with_yanked_releases() or answer
    if answer.ending in (Ending.BAD_PASSES, Ending.ALIKE):
        answer = fallbacks.with_own_library_path() or answer
    if answer.ending not in _SEARCHED:
        return fallbacks.with_other_winners(answer.ending) or answer
    _look_at_the_fix(answer, sources)
    return answer


def _look_at_the_fix(answer: Answer, sources: Sources) -> None:
    """Tell the user where the fix falls short: BAD fails in another way too, or it needs the wheels' libraries."""
    if answer.ending is Ending.FOUND and answer.reason:
        sources.listener.note(f"BAD still fails without the culprit, in another way, and {answer.reason}")
    if answer.fixed and answer.fixed.wheel_libs and sources.files.hides_users_libraries(answer.fixed):
        tester = Tester(sources.verdicts, answer.judge)
        if tester.verdict(replace(answer.fixed, wheel_libs=False)) is not Verdict.PASS:
            sources.listener.note(
                "the fix depends on the library path: it holds only with the wheels' libraries in front"
            )


class _Fallbacks:
    """Each makes new sides, and returns None unless they lead somewhere."""

    def __init__(self, problem: Problem, sources: Sources, make_judge: MakeJudge) -> None:
        self._problem = problem
        self._sides = problem.sides
        self._sources = sources
        self._make_judge = make_judge

    def _tester_for(self, sides: Sides) -> Tester:
        verdicts = self._sources.verdicts
        return Tester(verdicts, self._make_judge(sides, verdicts.log))

    def _search(self, problem: Problem) -> Answer | None:
        answer = search_between(problem, self._sources, self._make_judge)
        return answer if answer.ending in _SEARCHED else None

    def with_what_the_code_needs(self, old_code: OldCodeSource) -> Answer | None:
        """Give GOOD those of BAD's packages that today's code cannot do without, and search the rest."""
        good, bad = self._sides
        tester = self._tester_for(self._sides)
        failure = tester.test(good).signature
        # A judge that repeats runs learns from a GOOD that passes. No code is to blame for a failed install.
        if tester.judge.repeats or not failure or failure.stage is Stage.INSTALL:
            return None
        why = f"the code has changed since GOOD, and fails with GOOD's packages ({failure.message})"
        if tester.verdict(bad) is Verdict.PASS:
            self._sources.listener.note(why)
            return Answer(Ending.BAD_PASSES, self._sides, tester.judge, "the canary passes on BAD", shown_by=bad)
        stand_ins = StandInSearch(self._problem, self._sources, self._make_judge)
        stand_in = stand_ins.passing_mix()
        if not stand_in and (breaking := old_code.breaking_changes(self._problem, self._make_judge)):
            names = ", ".join(change.key.name for change in breaking)
            self._sources.listener.note(f"the code of GOOD's revision is broken by BAD's {names}")
            stand_in = stand_ins.if_it_passes(bad.reverting(breaking))
        if not stand_in:
            return None
        self._sources.listener.note(
            f"{why}; the search starts from GOOD with these versions held, where the canary passes: "
            f"{_held(good, stand_in)}"
        )
        sides = replace(self._sides, good=stand_in, good_name=STAND_IN)
        return self._search(replace(self._problem, sides=sides, waypoints=()))

    def with_yanked_releases(self) -> Answer | None:
        """Give BAD the releases that a resolver could take at its instant, and passes over today."""
        yanked = self._problem.yanked_since_bad
        if not yanked:
            return None
        catalogue = Catalogue(self._problem, self._sources.packages)
        bad = self._sides.bad
        # All at once first, since releases in lockstep do not fit one at a time.
        bad = fit(catalogue, bad, {package.key: package for package in yanked}) or bad
        for package in yanked:
            bad = fit(catalogue, bad, {package.key: package}) or bad
        if bad == self._sides.bad:
            return None
        tried = dict.fromkeys(package.requirement for package in yanked if package in bad.packages)
        self._sources.listener.note(f"BAD is tried again with these yanked releases: {', '.join(tried)}")
        return self._search(replace(self._problem, sides=replace(self._sides, bad=bad), waypoints=()))

    def with_own_library_path(self) -> Answer | None:
        """Leave the wheels' libraries off the library path on both sides, as the user's own runs may have done."""
        good, bad = self._sides
        if not bad.wheel_libs or not self._sources.files.ships_libraries(bad):
            return None
        sides = Sides(replace(good, wheel_libs=False), replace(bad, wheel_libs=False))
        tester = self._tester_for(self._sides)
        if not tester.judge.repeats and tester.verdict(sides.bad) is not Verdict.FAIL:
            self._sources.listener.note(
                "BAD also passes with your own library path, without the wheels' libraries in front"
            )
            return None
        answer = self._search(replace(self._problem, sides=sides))
        if answer:
            self._sources.listener.note(
                "the failure depends on the library path: BAD fails with your own LD_LIBRARY_PATH (--no-wheel-libs), "
                "and passes with the wheels' libraries in front"
            )
        return answer

    def with_other_winners(self, ending: Ending) -> Answer | None:
        """Let the other package win each file clash, in the side that had the wrong verdict."""
        good, bad = self._sides
        others = self._sources.files.with_other_winners
        if ending is Ending.GOOD_FAILS:
            name = self._sides.good_name
            edges = [Edge(other, good) for other in others(good)]
        elif ending is Ending.IDENTICAL:  # neither side has run, so their one mix may pass or fail
            name = self._sides.good_name
            edges = [Edge(bad, other) for other in others(bad)] + [Edge(other, bad) for other in others(bad)]
        else:
            name = self._sides.bad_name
            edges = [Edge(bad, other) for other in others(bad)]
        for edge in edges:
            tester = self._tester_for(Sides(edge.passing, edge.failing, name, name))
            if _verdict_flips(tester):
                return Answer(Ending.FOUND, self._sides, tester.judge, clash=self._harmful_clash(tester, edge))
        return None

    def _harmful_clash(self, tester: Tester, edge: Edge) -> HarmfulClash:
        """Name the clash that the edge crosses, and try BAD without its harmful package if nothing needs that."""
        harmless = self._sources.files.winners(edge.passing)
        harmful = self._sources.files.winners(edge.failing)
        path = min(path for path in harmful if harmful[path] != harmless[path])
        clash = HarmfulClash(edge, path, harmful[path], harmless[path])
        side = self._sides.last_with(Key(clash.harmful))
        if self._sources.packages.requirers(side, clash.harmful):
            return clash
        without = self._sides.bad.swap({Key(clash.harmful): None})
        if tester.run_once_more(without) is Verdict.PASS:
            return replace(clash, without=without)
        return clash


def _held(good: Mix, stand_in: Mix) -> str:
    """List what the stand-in has in place of GOOD's packages."""
    held = [change.bad.requirement if change.bad else f"no {change.key.name}" for change in good.changes_to(stand_in)]
    if len(held) > MOST_LISTED:
        return f"{', '.join(held[:MOST_LISTED])} and {len(held) - MOST_LISTED} more"
    return ", ".join(held)


def _verdict_flips(tester: Tester) -> bool:
    """Whether the tester's good side passes and its bad side fails, twice running."""
    try:
        tester.remove_doubt_about_sides()
    except Stuck:
        return False
    early_answer = check_sides(tester)
    if early_answer is not None:
        return False
    if tester.judge.repeats:
        return True
    # One run each could be luck, and nothing else will check this answer.
    sides = tester.judge.sides
    return tester.run_once_more(sides.bad) is Verdict.FAIL and tester.run_once_more(sides.good) is Verdict.PASS
