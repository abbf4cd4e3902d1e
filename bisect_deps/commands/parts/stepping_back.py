"""Tries the sides that were found for the user, one pair after another, until GOOD passes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from bisect_deps.commands.parts.invocation import Invocation
from bisect_deps.commands.parts.other_causes import Searched, SearchOn
from bisect_deps.index.resolving import Unresolvable
from bisect_deps.model.errors import BisectError
from bisect_deps.model.results import Result, Trial
from bisect_deps.search.answers import Ending
from bisect_deps.sides.finding.choosing import Choice

_WHY_GO_ON = {
    Ending.GOOD_FAILS: "the canary fails on {good}",
    Ending.IDENTICAL: "{good} and {bad} hold the same releases",
}


@dataclass(frozen=True)
class Attempt:
    """The search between one pair of sides."""

    choice: Choice
    invocation: Invocation  # with the choice's options
    searched: Searched
    search_on: SearchOn


class SteppingBack:
    def __init__(self, invocation: Invocation, search: Callable[[Invocation, Choice], Attempt]) -> None:
        self._invocation = invocation
        self._announcer = invocation.announcer
        self._search = search
        self._attempts: list[Attempt] = []

    def best_attempt(self, choices: Sequence[Choice]) -> Attempt:
        """Return the first attempt whose GOOD passes, or else the one that is worth explaining."""
        for choice in choices:
            attempt = self._attempt(choice)
            if not attempt:
                continue
            why = _WHY_GO_ON.get(attempt.searched.ending)
            if not why or len(choices) == 1 or attempt.searched.unused:  # no other GOOD would change that
                return attempt
            self._announcer.note(why.format(good=attempt.choice.good, bad=attempt.choice.bad))
        failed = [attempt for attempt in self._attempts if attempt.searched.ending is Ending.GOOD_FAILS]
        if not failed:
            return self._attempts[-1]
        self._announcer.note(f"no GOOD that passes was found, so the report is about {failed[0].choice.good}")
        if len(failed) == 1:
            return failed[0]
        return replace(failed[0], searched=replace(failed[0].searched, fails_back_to=failed[-1].choice.good))

    def with_other_runs(self, result: Result, reported: Attempt) -> Result:
        """Add the runs of the other attempts to the result, in the order in which they were made."""
        trials: list[Trial] = []
        runs = 0
        for attempt in self._attempts:
            if attempt.choice is reported.choice:
                trials += result.trials
                runs += result.canary_runs
                continue
            other = attempt.searched.extra_runs.added_to(attempt.searched.result)
            which = self._invocation.redactor(f", when GOOD was {attempt.choice.good}")
            trials += [replace(trial, description=trial.description + which) for trial in other.trials]
            runs += other.canary_runs
        return replace(result, trials=trials, canary_runs=runs)

    def _attempt(self, choice: Choice) -> Attempt | None:
        """Search between one pair. An error ends the command only for the first, since old sides often have one."""
        if any((each.choice.good, each.choice.bad) == (choice.good, choice.bad) for each in self._attempts):
            return None
        for note in choice.notes:
            self._announcer.note(note)
        options = choice.options
        if self._attempts:  # the journal now holds this command's own runs
            options = replace(options, fresh=False)
        invocation = replace(self._invocation, options=options, sides=(choice.good, choice.bad))
        try:
            self._attempts.append(self._search(invocation, choice))
        except BisectError as error:
            if not self._attempts:
                raise
            self._announcer.note(f"{choice.good} could not be tried: {' '.join(str(error).split())}")
            if isinstance(error, Unresolvable) and choice.if_unresolvable:
                return self._attempt(choice.if_unresolvable)
            return None
        return self._attempts[-1]
