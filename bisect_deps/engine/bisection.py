"""One bisection, from the command line's words to the result."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import replace

from bisect_deps.engine import pinning, second_looks
from bisect_deps.engine.bench import Bench
from bisect_deps.engine.checks import check_for, judge_for, open_journal
from bisect_deps.engine.culprits import Culprits
from bisect_deps.engine.plans import Plans
from bisect_deps.engine.preparing import prepare, with_mirror, with_project
from bisect_deps.engine.runner import Runner
from bisect_deps.engine.server import Server
from bisect_deps.engine.sides import comparable, needs_resolving, target_for, unsearched
from bisect_deps.engine.timeline import Timeline
from bisect_deps.model.diffs import ListedChange
from bisect_deps.model.errors import BisectError
from bisect_deps.model.events import Listener
from bisect_deps.model.options import DECLARATIONS, Options
from bisect_deps.model.packages import Change, Mix, Snapshot
from bisect_deps.model.readings import Verdict
from bisect_deps.model.results import Machine, Outcome, Result
from bisect_deps.pins.comment import lines_for
from bisect_deps.search.answers import Answer, Ending, Problem
from bisect_deps.search.bisection import search
from bisect_deps.search.lab import Lab
from bisect_deps.snapshots.sides import read_side
from bisect_deps.trials.environment.variables import wheel_libraries
from bisect_deps.trials.pools.cuda import cuda_warnings

OWN_CODE = "the cause is probably the project's own code or the machine; `git bisect` searches the code"
_NOT_TO_REPRODUCE = ("json", "markdown", "patch", "pin_in", "apply", "state_dir", "fresh")


def bisect(good: str, bad: str, options: Options, listener: Listener | None) -> Result:
    check = check_for(options, os.getcwd())
    with Bench(options, listener).in_use() as bench:
        files = _read_files(bench, good, bad)
        pin_files = pinning.choose_files(bench, bad)
        journal = open_journal(bench, check)
        timeline = Timeline(bench, journal.now)
        sides = [with_project(bench, files.get(side) or timeline.side(side)) for side in (good, bad)]
        sides = [with_mirror(bench, side) for side in sides]
        for note in [*sides[0].notes, *sides[1].notes]:
            bench.note(note)
        if problem := _problem(bench, timeline, *sides):
            plans = Plans(bench.store, [(problem.good, sides[0]), (problem.bad, sides[1])])
            runner = Runner(bench, check, journal, plans, judge_for(options))
            outcome, threshold = _Bisection(Server(runner, timeline), problem).run(), runner.judge.threshold
        else:
            outcome, threshold = _no_changes(), None
        outcome = bench.redactor.everywhere(
            replace(outcome, unsearched=unsearched(*sides), command=_command(good, bad, options))
        )
        culprits = [
            replace(each, comment=lines_for(each, pinning.record_for(bench, each, threshold)) if each.pin else [])
            for each in outcome.culprits
        ]
        outcome = replace(outcome, culprits=culprits)
        if culprits and pin_files:
            outcome = pinning.pin(bench, outcome, pin_files, timeline.target, threshold)
        journal.finish()
        return replace(outcome, notes=bench.notes)


def _read_files(bench: Bench, good: str, bad: str) -> dict[str, Snapshot]:
    """Unless told otherwise, trials run on the Python that BAD, or else GOOD, records."""
    consulted = False

    def markers() -> Mapping[str, str]:
        nonlocal consulted
        consulted = True
        return bench.interpreter.markers

    def read() -> dict[str, Snapshot]:
        target = target_for(bench.options, markers)
        return {side: read_side(side, target) for side in dict.fromkeys((good, bad)) if not needs_resolving(side)}

    files = read()
    for snapshot in files.values():
        for package in snapshot.packages:
            bench.redactor.learn(f"{package.url} {package.indexes}".replace("'", " "))
    recorded = next((each.facts["Python"] for each in reversed(files.values()) if "Python" in each.facts), None)
    minor = ".".join((recorded or "").split(".")[:2])
    if not recorded or minor == bench.interpreter.markers["python_version"]:
        return files
    if not (bench.options.python or bench.base) and (found := bench.find_python(minor)):
        bench.interpreter = found
        return read() if consulted else files
    bench.note(f"the sides ran on Python {recorded}, and the trials run on {bench.interpreter.version}")
    return files


def _problem(bench: Bench, timeline: Timeline, good: Snapshot, bad: Snapshot) -> Problem | None:
    try:
        return prepare(bench, timeline, good, bad)
    except BisectError as error:
        old, new = comparable(good, bad)
        if old != new or good.instant or bench.options.by or bench.options.hold or bench.options.together:
            raise
        bench.note(f"could not look for file clashes or failing builds: {str(error).splitlines()[0].rstrip(':')}")
        return None


def _no_changes() -> Result:
    advice = (
        f"No package moved, so {OWN_CODE}. If a build tool or a late wheel may be to blame, search time: give two "
        "dates and -r, or add --by time."
    )
    return Result(Outcome.NO_CHANGES, "the two sides hold the same releases", advice=advice)


def _command(good: str, bad: str, options: Options) -> str:
    words = ["bisect-deps", good, bad]
    for name, value in options.given().items():
        for each in () if name in _NOT_TO_REPRODUCE else value if isinstance(value, tuple) else [value]:
            words += [
                "-r" if name == "requirements" else DECLARATIONS[name].flag,
                *([] if each is True else [str(each)]),
            ]
    return shlex.join(words)


class _Bisection:
    def __init__(self, server: Server, problem: Problem) -> None:
        self.server, self.runner, self.bench, self.problem = server, server.runner, server.bench, problem

    def run(self) -> Result:
        runner, problem = self.runner, self.problem
        for name, side in ("BAD", problem.bad), ("GOOD", problem.good):
            if warnings := list(cuda_warnings(name, side, runner.driver)):
                for warning in warnings:
                    self.bench.note(warning)
                break
        result = self._search()
        on_bad = runner.last(self.problem.bad) or runner.last(self.problem.good)
        machine = Machine(self.bench.interpreter.version, changed_variables=on_bad.variables if on_bad else {})
        if driver := runner.driver:
            machine = replace(machine, gpus=driver.names, driver=driver.version, cuda=driver.cuda)
        return replace(
            result,
            conflicts=runner.plans.conflicts(),
            canary_runs=runner.canary_runs,
            trials=[runner.trial(ran) for ran in runner.history],
            changes=_listed(self.problem.good.changes_to(self.problem.bad)),
            machine=machine,
        )

    def _search(self) -> Result:
        server, problem = self.server, self.problem
        if problem.good == problem.bad:
            answer = Answer(Ending.BAD_PASSES)
        else:
            answer = server.drive(search(problem, Lab(self.runner.judge, self.runner.pool.size)))
        for look in second_looks.with_yanked, second_looks.with_own_library_path:
            differs = problem.good != problem.bad or look is second_looks.with_yanked
            if differs and answer.ending in (Ending.BAD_PASSES, Ending.ALIKE) and (other := look(server, problem)):
                answer = self._search_instead(other) or answer
        if answer.ending is Ending.FOUND:
            return self._found(answer)
        if answer.ending is Ending.STUCK:
            return Result(
                Outcome.INCONCLUSIVE, answer.reason, suspects=_listed(answer.suspects), output=self._output(answer)
            )
        return self._clash(answer) or (_no_changes() if answer.reason is None else self._not_reproduced(answer))

    def _search_instead(self, other: Problem) -> Answer | None:
        runner = self.runner
        before = runner.good, runner.bad, runner.judge
        runner.good, runner.bad = other.good, other.bad
        answer = self.server.drive(search(other, second_looks.new_lab(self.server)))
        if answer.ending not in (Ending.FOUND, Ending.STUCK):
            runner.good, runner.bad, runner.judge = before
            return None
        if other.bad.wheel_libs != self.problem.bad.wheel_libs:
            self.bench.note(
                "the failure depends on the library path: BAD fails with your own LD_LIBRARY_PATH (--no-wheel-libs), "
                "and passes with the wheels' libraries in front"
            )
            self.bench.options = replace(self.bench.options, no_wheel_libs=True)
        self.problem = other
        return answer

    def _found(self, answer: Answer) -> Result:
        if answer.reason:
            self.bench.note(f"BAD still fails without the culprit, in another way, and {answer.reason}")
        if answer.fixed:
            self._try_fix_with_own_library_path(answer.fixed)
        culprits = [Culprits(self.server, self.problem).describe(each, answer.fixed) for each in answer.remedies]
        return Result(
            Outcome.FOUND,
            culprits=culprits,
            suspects=_listed(answer.suspects),
            fix_verified=answer.fixed is not None,
            confidence=answer.confidence,
        )

    def _try_fix_with_own_library_path(self, fixed: Mix) -> None:
        """Worth a run only when the user's path holds a library that a wheel also ships."""
        contents = self.runner.plans.with_base(fixed)
        folders = set(wheel_libraries(contents)) if fixed.wheel_libs else set()
        shipped = {
            os.path.basename(path) for each in contents for path in each.files if os.path.dirname(path) in folders
        }
        own = [each for each in self.bench.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep) if os.path.isdir(each)]
        if any(shipped.intersection(os.listdir(folder)) for folder in own):
            lab = Lab(self.runner.judge, 1)
            if self.server.drive(lab.verdict(replace(fixed, wheel_libs=False), None)) is not Verdict.PASS:
                self.bench.note(
                    "the fix depends on the library path: it holds only with the wheels' libraries in front"
                )

    def _clash(self, answer: Answer) -> Result | None:
        problem, judge = self.problem, self.runner.judge
        attempts = [(problem.good, True)] if answer.ending is Ending.GOOD_FAILS else [(problem.bad, False)]
        for mix, fails in attempts + [(problem.bad, True)] * (answer.reason is None):
            if edge := second_looks.flipping_clash(self.server, mix, fails):
                culprit, verified = Culprits(self.server, problem).describe_clash(edge)
                return Result(Outcome.FOUND, culprits=[culprit], fix_verified=verified)
        self.runner.judge = judge
        return None

    def _not_reproduced(self, answer: Answer) -> Result:
        runs = [seen for side in (self.problem.good, self.problem.bad) if (seen := self.runner.last(side))]
        for seen in runs:
            for name in sorted(self.runner.searched & seen.elsewhere.keys()):
                raise BisectError(
                    f"the canary imports {name} from {seen.elsewhere[name]}, outside the trial. Check PYTHONPATH, "
                    "call plain `python`, and have the tools that the canary runs in the lock"
                )
        if answer.ending is Ending.GOOD_FAILS:
            advice = f"The packages that used to work fail too, so {OWN_CODE}. Check also that GOOD is complete."
        else:
            advice = (
                "Check that the canary shows the failure that CI has. If it fails only sometimes, add --flaky; if it "
                f"prints a worse number, --metric. Otherwise {OWN_CODE}."
            )
        return Result(Outcome.NOT_REPRODUCED, answer.reason, output=self._output(answer), advice=advice)

    def _output(self, answer: Answer) -> str | None:
        seen = self.runner.last(answer.shown_by, failing=True) if answer.shown_by else None
        return "\n".join(line[:300] for line in seen.output.splitlines()[-20:]) if seen else None


def _listed(changes: Iterable[Change]) -> list[ListedChange]:
    return list(dict.fromkeys(map(ListedChange.of, changes)))
