"""Asks for runs until the judge has a verdict. A mix is run again only when there is cause for doubt."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from bisect_deps.model.packages import Mix
from bisect_deps.model.readings import Reading, Signature, Verdict
from bisect_deps.search.answers import CONTRADICTION, Stuck
from bisect_deps.search.judges import Judge
from bisect_deps.search.requests import Run, Steps


class Lab:
    def __init__(self, judge: Judge, jobs: int = 1) -> None:
        self.judge, self.jobs = judge, jobs
        self._repeated: set[Mix] = set()

    def settle(
        self,
        mixes: Sequence[Mix],
        *,
        firm: bool = False,
        spare: Sequence[Mix] = (),
        moot: Callable[[Mix], bool] = lambda mix: False,
    ) -> Steps[None]:
        """Get a verdict on each mix that is not moot by then. Idle slots may work on the spare ones."""
        while wanted := [mix for mix in dict.fromkeys(mixes) if not self.judge.verdict(mix, firm) and not moot(mix)]:
            idle = [mix for mix in spare if self.jobs > 1 and mix not in wanted and not self.judge.verdict(mix)]
            mix, reading = yield Run((*self.judge.next_runs(wanted), *idle))
            self.judge.record(mix, reading)

    def test(self, mix: Mix, *, spare: Sequence[Mix] = ()) -> Steps[Reading]:
        """A firm verdict on one mix."""
        yield from self.settle([mix], firm=True, spare=spare)
        reading = self.judge.verdict(mix, firm=True)
        assert reading
        return reading

    def doubt_lone_sides(self) -> Steps[None]:
        """A side that is the only mix with its verdict may have had it by chance. Many causes would explain that."""
        judge = self.judge
        for side in (judge.good, judge.bad) if not judge.repeats else ():
            verdict = self.known(side, None) if side else None
            if side and side not in self._repeated and sum(self.known(mix, None) is verdict for mix in judge.runs) == 1:
                self._repeated.add(side)
                mix = None
                while mix != side:
                    mix, reading = yield Run((side,))
                    judge.record(mix, reading)
                if judge.read(reading).verdict not in (verdict, Verdict.SKIP):
                    raise Stuck(CONTRADICTION, judge.good.changes_to(judge.bad) if judge.good and judge.bad else [])

    def known(self, mix: Mix, target: Signature | None) -> Verdict | None:
        """The verdict so far, where FAIL means the target failure, or any failure if there is no target."""
        reading = self.judge.verdict(mix)
        if reading and reading.verdict is Verdict.FAIL and target and reading.signature:
            return Verdict.FAIL if reading.signature == target else Verdict.OTHER_FAILURE
        return reading.verdict if reading else None

    def verdict(self, mix: Mix, target: Signature | None, *, spare: Sequence[Mix] = ()) -> Steps[Verdict | None]:
        yield from self.test(mix, spare=spare)
        return self.known(mix, target)
