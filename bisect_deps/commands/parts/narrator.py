"""Tells the listener about each trial."""

from __future__ import annotations

from bisect_deps.model.events import Listener
from bisect_deps.model.packages import Mix
from bisect_deps.model.runs import Origin, Run, RunLog
from bisect_deps.model.sides import Sides
from bisect_deps.report.mixes import describe_mix
from bisect_deps.report.text import counted
from bisect_deps.report.trials import describe_trial
from bisect_deps.search.judges.plain import Judge, MakeJudge


class Narrator:
    def __init__(self, listener: Listener, log: RunLog, make_judge: MakeJudge) -> None:
        self._listener = listener
        self._log = log
        self._make_judge = make_judge
        self._judges: dict[Sides, Judge] = {}

    def started(self, number: int, mix: Mix, sides: Sides, only: tuple[str, ...]) -> None:
        description = describe_mix(mix, sides)
        if only:
            description += f" ({counted(len(only), 'test')} only)"
        if any(run.only == only for run in self._log.every_run_of(mix)):
            description += " again, to rule out chance"
        self._listener.trial_started(number, description)

    def finished(self, number: int, run: Run, sides: Sides) -> None:
        if run.origin is Origin.JOURNAL:
            self._listener.note("results of an earlier run are reused from the journal; --fresh ignores them")
        if run.mix in sides:
            for change in run.observation.setup_changes:
                self._listener.note(f"--setup {change}")
        if sides not in self._judges:
            self._judges[sides] = self._make_judge(sides, self._log)
        self._listener.trial_finished(number, describe_trial(run, sides, self._judges[sides]))
