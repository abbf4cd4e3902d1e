"""One search between two sides: test them, prove causes until BAD passes without them, and check the explanation."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace

from bisect_deps.model.packages import Mix
from bisect_deps.model.readings import Verdict
from bisect_deps.search import blame, collisions, doubts, guessing, narrowing
from bisect_deps.search.answers import CONTRADICTION, Answer, Cause, Edge, Ending, Stuck
from bisect_deps.search.behind import prove_with_blockers
from bisect_deps.search.catalogue import Catalogue
from bisect_deps.search.halving import halvings
from bisect_deps.search.hunt import Hunt
from bisect_deps.search.judges.plain import MakeJudge
from bisect_deps.search.problem import Problem
from bisect_deps.search.remedy import prescribe
from bisect_deps.search.reverting import bad_without
from bisect_deps.search.sources import Sources
from bisect_deps.search.tester import Overturned, Tester

MOST_HUNTS = 8
MOST_FLAKY_TESTS = 20
LEAST_CONFIDENCE = 0.98
FIXED_RUNS = 4  # the two sides, and the two proofs


def search_between(problem: Problem, sources: Sources, make_judge: MakeJudge) -> Answer:
    sides = problem.sides
    tester = Tester(sources.verdicts, make_judge(sides, sources.verdicts.log))
    if sides.good == sides.bad:
        return Answer(Ending.IDENTICAL, sides, tester.judge)
    catalogue = Catalogue(problem, sources.packages)
    while True:
        sources.listener.progress(len(sides.changes), halvings(len(sides.changes)) + FIXED_RUNS)
        try:
            return _attempt(tester, catalogue, sources)
        except collisions.Collided:
            sources.listener.note(collisions.NOTE)
            tester = Tester(sources.verdicts, make_judge(sides, sources.verdicts.log))
        except Overturned:
            if len(tester.judge.flaky_tests()) > MOST_FLAKY_TESTS:
                return Answer(Ending.STUCK, sides, tester.judge, CONTRADICTION, suspects=sides.changes)
            continue  # the runs are kept, so going over the same ground costs nothing


def _attempt(tester: Tester, catalogue: Catalogue, sources: Sources) -> Answer:
    guess = guessing.guess(tester, catalogue, sources)
    if guess and guess.cause:
        answer = _answer(tester, catalogue, sources, _Explanation([guess.cause]), lean=True)
        if catalogue.problem.lean:
            return answer
        sources.on_proven(answer)
        if cause := guessing.seen_on_good(guess.hunt, guess.cause):
            return _answer(tester, catalogue, sources, _Explanation([cause]), lean=False)

    early_answer = check_sides(tester)
    collisions.confirm_sides(tester)
    if early_answer:
        return early_answer
    try:
        return _explain(tester, catalogue, sources, guess.edge if guess else None)
    except Stuck as stuck:
        with suppress(Stuck):  # the first reason stands
            tester.remove_doubt_about_sides()  # "the sides are alike" would be the better answer
        collisions.confirm_each_failure(tester)
        return Answer(Ending.STUCK, tester.judge.sides, tester.judge, stuck.reason, suspects=stuck.suspects)


def check_sides(tester: Tester) -> Answer | None:
    """Test both sides. Return None if GOOD passes and BAD fails, and otherwise the answer that ends the search."""
    judge = tester.judge
    sides = judge.sides

    def nothing_to_search(_: Mix) -> bool:
        return tester.known(sides.good) in (Verdict.FAIL, Verdict.SKIP) or tester.known(sides.bad) is Verdict.SKIP

    tester.settle([sides.good, sides.bad], is_moot=nothing_to_search)
    on_good, on_bad = judge.verdict(sides.good), judge.verdict(sides.bad)
    if on_good and on_good.verdict is Verdict.SKIP:
        reason = f"GOOD could not be tested: {on_good.message}"
        return Answer(Ending.STUCK, sides, judge, reason, suspects=sides.changes, shown_by=sides.good)
    if on_good and on_good.verdict is Verdict.FAIL:
        reason = f"the canary fails on GOOD: {on_good.message}"
        return Answer(Ending.GOOD_FAILS, sides, judge, reason, shown_by=sides.good)
    assert on_bad
    if on_bad.verdict is Verdict.SKIP:
        reason = f"BAD could not be tested: {on_bad.message}"
        return Answer(Ending.STUCK, sides, judge, reason, suspects=sides.changes, shown_by=sides.bad)
    if on_bad.signature and on_bad.signature.unexpected:
        reason = f"BAD fails, but not as --expect says: {on_bad.message}"
        return Answer(Ending.ALIKE, sides, judge, reason, shown_by=sides.bad)
    if judge.why_alike:
        reason = f"the sides cannot be told apart: {judge.why_alike}"
        return Answer(Ending.ALIKE, sides, judge, reason, shown_by=sides.bad)
    if on_bad.verdict is Verdict.PASS:
        return Answer(Ending.BAD_PASSES, sides, judge, "the canary passes on BAD", shown_by=sides.bad)
    return None


@dataclass(frozen=True)
class _Explanation:
    causes: list[Cause]
    unexplained: Stuck | None = None  # another failure, which BAD still has without the causes


def _explain(tester: Tester, catalogue: Catalogue, sources: Sources, guessed: Edge | None) -> Answer:
    explanation = _find_causes(tester, catalogue, sources, guessed)
    tester.remove_doubt_about_sides()
    causes = doubts.drop_harmless(tester, catalogue, explanation.causes)
    doubts.check_predictions(tester, catalogue, causes)
    explanation = replace(explanation, causes=causes)
    answer = _answer(tester, catalogue, sources, explanation, lean=True)
    if catalogue.problem.lean:
        return answer
    sources.on_proven(answer)
    return _answer(tester, catalogue, sources, explanation, lean=False)


def _answer(tester: Tester, catalogue: Catalogue, sources: Sources, explanation: _Explanation, *, lean: bool) -> Answer:
    """Find the remedies, and make sure of the runs that the answer rests on."""
    causes = explanation.causes
    remedies, fixed = prescribe(tester, catalogue, causes, sources, lean=lean)
    collisions.confirm_causes(tester, causes)
    if not fixed:
        collisions.confirm_each_failure(tester)

    decisive = [mix for cause in causes for mix in (cause.edge.passing, cause.edge.failing)]
    tester.settle([mix for mix in decisive if tester.judge.log.of(mix)], firm=True)  # the others ran narrowed
    confidence = tester.judge.confidence(decisive)
    if confidence is not None and confidence < LEAST_CONFIDENCE:
        reason = f"the runs are too noisy: the confidence is only {confidence:.0%}; try a steadier canary"
        raise Stuck(reason, [cause.change for cause in causes])

    sides = catalogue.problem.sides
    answer = Answer(Ending.FOUND, sides, tester.judge, remedies=tuple(remedies), fixed=fixed, confidence=confidence)
    if explanation.unexplained:
        return replace(answer, reason=explanation.unexplained.reason, suspects=explanation.unexplained.suspects)
    return answer


def _find_causes(tester: Tester, catalogue: Catalogue, sources: Sources, guessed: Edge | None) -> _Explanation:
    """Prove a cause of BAD's failure and revert it, for as long as what is left still fails."""
    sides = catalogue.problem.sides
    causes: list[Cause] = []
    hunted: list[Mix] = []
    failing = sides.bad
    failure = tester.judge.bads_failure
    while failure:
        hunted.append(failing)
        try:
            hunt = Hunt.of(failing, failure, tester, catalogue, sources)
            if failing == sides.bad:
                hunt = replace(hunt, guessed=guessed)
            narrowing.try_alone(hunt)
            found = prove_with_blockers(hunt)
            narrowing.confirm(hunt, found)
            causes = blame.joined(hunt, causes, found)
            failing = bad_without(tester, catalogue, causes) or failing
            is_enough = len(hunted) == MOST_HUNTS and not catalogue.problem.every_cause
            if failing in hunted or is_enough:
                raise Stuck("BAD still fails without the culprits that were found", sides.good.changes_to(failing))
        except Stuck as stuck:
            # The same failure again may be the real one, or a flaky canary's. Another failure leaves ours proven.
            if not causes or any(cause.signature == failure for cause in causes):
                raise
            return _Explanation(causes, stuck)
        reading = tester.test(failing)
        causes = blame.with_tests(hunt, causes, found, reading)
        if any(doubts.shares_failure(cause, causes) for cause in causes):
            doubts.repeat_lone_sides(tester)
        if reading.verdict is not Verdict.FAIL:
            break
        failure = reading.signature
    return _Explanation(causes)
