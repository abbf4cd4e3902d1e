"""Turns a search's answer into the result of a bisection."""

from __future__ import annotations

import shlex
from collections.abc import Iterable
from dataclasses import replace

from bisect_deps.model.diffs import ListedChange
from bisect_deps.model.options import DECLARATIONS, Options
from bisect_deps.model.packages import Change
from bisect_deps.model.results import Culprit, Outcome, Result
from bisect_deps.model.runs import Origin
from bisect_deps.model.sides import Sides
from bisect_deps.report.other_causes import FAILS_ON_GOOD, NO_PACKAGE_MOVED, NOT_SEEN_ON_BAD
from bisect_deps.report.set_aside import already_failing
from bisect_deps.report.trials import describe_trial
from bisect_deps.search.answers import Answer, Ending
from bisect_deps.search.fallbacks import STAND_IN

LINES_OF_OUTPUT = 20
LONGEST_LINE = 300


def no_changes() -> Result:
    return Result(Outcome.NO_CHANGES, "the two sides hold the same releases", advice=NO_PACKAGE_MOVED)


def describe_answer(answer: Answer, culprits: list[Culprit], given: Sides) -> Result:
    sides = answer.sides
    if sides.good_name == STAND_IN:  # trials and changes count from the user's GOOD
        sides = given
    reported_first = sorted(answer.judge.log, key=lambda run: run.origin is not Origin.REPORTED)
    trials = [describe_trial(run, sides, answer.judge) for run in reported_first]
    result = _ending(answer, culprits)
    return replace(result, trials=trials, changes=_listed(sides.changes), already_failing=already_failing(answer))


def command_line(good: str, bad: str, options: Options) -> str:
    """Return a command that gives the same answer."""
    return command_with([good, bad], options)


def command_with(arguments: list[str], options: Options) -> str:
    """Spell a command with these arguments, and the options that shape its answer."""
    words = ["bisect-deps", *arguments]
    for name, value in options.given().items():
        declaration = DECLARATIONS[name]
        if not declaration.shapes_answer:
            continue
        spelling = declaration.short or declaration.flag
        if value is True:
            words.append(spelling)
        elif declaration.many:
            for each in value:
                words += [spelling, str(each)]
        else:
            words += [spelling, str(value)]
    return shlex.join(words)


def _ending(answer: Answer, culprits: list[Culprit]) -> Result:
    suspects = _listed(answer.suspects)
    if answer.ending is Ending.FOUND:
        verified = bool(answer.fixed or (answer.clash and answer.clash.without))
        return Result(
            Outcome.FOUND, culprits=culprits, suspects=suspects, fix_verified=verified, confidence=answer.confidence
        )
    if answer.ending is Ending.STUCK:
        return Result(Outcome.INCONCLUSIVE, answer.reason, suspects=suspects, output=_end_of_output(answer))
    if answer.ending is Ending.IDENTICAL:
        return no_changes()
    advice = FAILS_ON_GOOD if answer.ending is Ending.GOOD_FAILS else NOT_SEEN_ON_BAD
    return Result(Outcome.NOT_REPRODUCED, answer.reason, output=_end_of_output(answer), advice=advice)


def _end_of_output(answer: Answer) -> str | None:
    if not answer.shown_by:
        return None
    seen = answer.judge.log.most_telling(answer.shown_by)
    if not seen:
        return None
    return "\n".join(line[:LONGEST_LINE] for line in seen.output.splitlines()[-LINES_OF_OUTPUT:])


def _listed(changes: Iterable[Change]) -> list[ListedChange]:
    """List each change once, though a build tool has one for each build that it serves."""
    return list(dict.fromkeys(map(ListedChange.of, changes)))
