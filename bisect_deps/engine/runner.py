"""Keeps the wanted mixes running: from the journal if it can, else in the pool."""

from __future__ import annotations

import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from pathlib import Path

from bisect_deps.engine.bench import Bench
from bisect_deps.engine.checks import open_pool
from bisect_deps.engine.plans import Plans
from bisect_deps.model.errors import BisectError
from bisect_deps.model.observations import Observation, Stage
from bisect_deps.model.packages import Change, Mix
from bisect_deps.model.readings import Reading, Verdict
from bisect_deps.model.results import Trial
from bisect_deps.search.judges import Judge
from bisect_deps.trials import verdicts
from bisect_deps.trials.jobs import Check, Job
from bisect_deps.trials.journal.file import Journal, digest


@dataclass(frozen=True)
class Ran:
    mix: Mix
    seen: Observation
    reading: Reading | None  # None if cancelled
    reused: bool


class Runner:
    def __init__(self, bench: Bench, check: Check, journal: Journal, plans: Plans, judge: Judge) -> None:
        self.bench, self.check, self.journal, self.plans, self.judge = bench, check, journal, plans, judge
        self.good, self.bad = plans.sides[0][0], plans.sides[-1][0]
        self.side_names = ("GOOD", "BAD")
        self.searched = frozenset(change.key for change in self.good.changes_to(self.bad))
        self.history: list[Ran] = []
        bench.cleanup.callback(self._note_last_writes)
        self.pool, self.driver = open_pool(bench, check)
        self._running: dict[int, tuple[Mix, Job]] = {}
        self._cancelled: set[int] = set()
        self._numbers = count(1)

    def around(self, mix: Mix, name: str, searched: frozenset[str]) -> None:
        """For trials that vary one mix, and have no two sides."""
        self.good = self.bad = self.judge.good = mix
        self.side_names, self.searched = (name, name), searched

    @cached_property
    def _logs(self) -> Path:
        (self.bench.state / "logs").mkdir(parents=True, exist_ok=True)
        return Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=self.bench.state / "logs"))

    @property
    def canary_runs(self) -> int:
        return sum(ran.seen.stage is Stage.CANARY and not ran.reused for ran in self.history) + self.pool.lost

    def run(self, mixes: Sequence[Mix]) -> tuple[Mix, Reading]:
        """The next of these to finish. Whatever else is running is cancelled."""
        self._cancel_all_but(mixes)
        while True:
            running = [mix for number, (mix, _) in self._running.items() if number not in self._cancelled]
            waiting = [mix for mix in mixes if mix not in running]
            for mix in waiting[: max(self.pool.size - len(running), 0)]:
                if stored := self.journal.take(self._key(mix)):
                    reading = self._keep(next(self._numbers), mix, stored, reused=True)
                    assert reading
                    return mix, reading
            for mix in waiting[: max(self.pool.size - len(self._running), 0)]:
                self._start(mix)
            mix, finished = self._finish_one()
            if finished:
                return mix, finished

    def stop(self) -> None:
        self._cancel_all_but(())
        while self._running:
            self._finish_one()

    def _cancel_all_but(self, mixes: Sequence[Mix]) -> None:
        for number, (mix, job) in self._running.items():
            if mix not in mixes and number not in self._cancelled:
                self._cancelled.add(number)
                self.pool.cancel(job)

    def _start(self, mix: Mix) -> None:
        number = next(self._numbers)
        moved = {change.key for side in (self.good, self.bad) for change in side.changes_to(mix)}
        job = Job(
            number, self.plans.complete(mix), self.check, str(self._logs / f"{number:02}.log"), self.searched | moved
        )
        self._running[number] = mix, job
        self.bench.listener.trial_started(number, self.bench.redactor(self.describe(mix)))
        self.pool.submit(job)

    def _finish_one(self) -> tuple[Mix, Reading | None]:
        job, seen = self.pool.next_done()
        mix, _ = self._running.pop(job.number)
        if not seen.cancelled:
            self._refuse_what_tests_nothing(mix, seen)
            reading = verdicts.read(seen, self.check)
            self.journal.record(self._key(mix), seen, reading.verdict is Verdict.SKIP or reading.machine_fault)
        return mix, self._keep(job.number, mix, seen, reused=False)

    def _keep(self, number: int, mix: Mix, seen: Observation, reused: bool) -> Reading | None:
        ran = Ran(mix, seen, None if seen.cancelled else verdicts.read(seen, self.check), reused)
        self.history.append(ran)
        if reused:
            self.bench.note("results of an earlier run are reused from the journal; --fresh ignores them")
        for change in seen.setup_changes if mix in (self.good, self.bad) else ():
            self.bench.note(f"--setup {change}")
        self.bench.listener.trial_finished(number, self.bench.redactor.everywhere(self.trial(ran)))
        return ran.reading

    def _refuse_what_tests_nothing(self, mix: Mix, seen: Observation) -> None:
        if mix == self.good and (complaint := verdicts.why_not_runnable(seen)):
            what = "--setup" if seen.stage is Stage.SETUP else "the canary"
            raise BisectError(f"{what} cannot be run: {complaint}\nLog: {seen.log}")
        if mix == self.good and self.check.metric and seen.exit_code == 0 and not (seen.metric or seen.skipped_on):
            raise BisectError(f"the canary printed nothing that matches --metric {self.check.metric}\nLog: {seen.log}")
        for name in sorted(self.searched & seen.shadowed.keys()) if mix in (self.good, self.bad) else ():
            raise BisectError(
                f"the canary imports {name} from {seen.shadowed[name]}, outside the trial, so its releases would "
                "not be tested; take that place off PYTHONPATH, or run from another directory"
            )

    def _key(self, mix: Mix) -> str:
        plan, contents = self.plans.complete(mix), self.plans.contents(mix)
        # A build is not reproducible to the byte, so a built package counts by its name and tools alone.
        stable = {each.name for each in plan.installed if not each.is_built and not each.url and each.name in contents}
        packages = [
            [
                each.key,
                each.label,
                each.url,
                each.file if each.is_built else None,
                each.key in stable and contents[each.name].fingerprint,
            ]
            for each in plan.by_key.values()
        ]
        return digest([packages, sorted(plan.winners), plan.wheel_libs])

    def _note_last_writes(self) -> None:
        with suppress(OSError):
            self.journal.note_writes()

    def last(self, mix: Mix, failing: bool = False) -> Observation | None:
        runs = [ran.seen for ran in self.history if ran.mix == mix and ran.reading]
        failed = [seen for seen in runs if seen.exit_code != 0] if failing else []
        return next(reversed(failed or runs), None)

    def verdict(self, reading: Reading | None) -> Verdict:
        if reading is None:
            return Verdict.CANCELLED
        reading, on_bad = self.judge.read(reading), self.judge.verdict(self.judge.bad) if self.judge.bad else None
        if reading.verdict is Verdict.FAIL and reading.signature and on_bad and on_bad.verdict is Verdict.FAIL:
            is_same = on_bad.signature and on_bad.signature == reading.signature
            return Verdict.FAIL if is_same else Verdict.OTHER_FAILURE
        return reading.verdict

    def trial(self, ran: Ran) -> Trial:
        reading = self.judge.read(ran.reading) if ran.reading else None
        return Trial(
            changes=sorted({change.either.name for change in self.good.changes_to(ran.mix)}),
            verdict=self.verdict(ran.reading),
            reused=ran.reused,
            seconds=round(ran.seen.seconds, 3),
            install_seconds=round(ran.seen.install_seconds, 3),
            log=ran.seen.log,
            description=self.describe(ran.mix),
            error=reading.message if reading else None,
            value=reading.value if reading else None,
            gpus=ran.seen.gpus,
        )

    def describe(self, mix: Mix, start: Mix | None = None, focus: str | None = None) -> str:
        """As the nearer side, or the given one, and what sets the mix apart from it. `focus` is always spelled out."""
        from_good, from_bad = self.good.changes_to(mix), self.bad.changes_to(mix)
        is_bad = start == self.bad if start else len(from_bad) < len(from_good)
        changes = from_bad if is_bad else from_good
        on_neither = {change.key for change in from_good} & {change.key for change in from_bad}
        telling = [each for each in changes if len(changes) <= 3 or each.key in ([focus] if focus else on_neither)][:3]
        parts, rest = list(map(_spelled, telling)), len(changes) - len(telling)
        if rest:
            parts.append(f"{rest} {'more ' * bool(parts)}change{'s' * (rest > 1)}")
        words = [self.side_names[is_bad], *([f"+ {', '.join(parts)}"] if parts else [])]
        if mix.winners:
            words += [f"with the files of {', '.join(sorted({name for _, name in mix.winners}))}"]
        if mix.wheel_libs != self.good.wheel_libs:
            words += ["with your own library path"]
        return " ".join(words)


def _spelled(change: Change) -> str:
    if not change.bad:
        return f"no {change.either.name}"
    rebuilt = change.good and change.good.version == change.bad.version
    label = change.bad.url or (change.bad.file if rebuilt and change.bad.file else change.bad.version)
    return f"{change.bad.name} {label}" + (f" (to build {change.bad.builds})" if change.bad.builds else "")
