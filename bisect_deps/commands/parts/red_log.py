"""Warns as soon as the canary fails on BAD in another way than BAD's log does."""

from __future__ import annotations

from dataclasses import dataclass

from bisect_deps.commands.parts.red_report import all_errors_of
from bisect_deps.evidence.logged_failures import fails_alike, logged_error
from bisect_deps.model.events import Listener
from bisect_deps.model.observations import Stage
from bisect_deps.model.packages import Mix
from bisect_deps.model.readings import Verdict
from bisect_deps.model.runs import Run
from bisect_deps.model.sides import Sides
from bisect_deps.model.snapshots import Snapshot
from bisect_deps.sides.comparing import new_failed_install
from bisect_deps.trials.scheduler import Observer


@dataclass
class RedLogWatch:
    """Passes each trial on to another observer, and compares BAD's first failure with the log's."""

    observer: Observer
    good: Snapshot
    bad: Snapshot
    bad_mix: Mix
    listener: Listener
    _compared: bool = False

    def started(self, number: int, mix: Mix, sides: Sides, only: tuple[str, ...]) -> None:
        self.observer.started(number, mix, sides, only)

    def finished(self, number: int, run: Run, sides: Sides) -> None:
        self.observer.finished(number, run, sides)
        if self._compared or run.mix != self.bad_mix or run.reading.verdict is not Verdict.FAIL:
            return
        self._compared = True
        if theirs := self._other_failure_in_log(run):
            self.listener.warning(
                f"the canary fails on BAD with `{run.reading.message}`, but {self.bad.source} shows {theirs}; "
                "the search follows the canary's failure, which may not be the one that broke CI"
            )

    def _other_failure_in_log(self, run: Run) -> str | None:
        seen = run.observation
        failed_install = new_failed_install(self.good, self.bad)
        if failed_install and seen.stage is not Stage.INSTALL:
            return failed_install.description
        logged = logged_error(self.bad.error_output, self.good.error_output)
        if not logged:
            return None
        if fails_alike(self.bad.error_output, logged, all_errors_of(seen)):
            return None
        return f"`{logged.text}`"
