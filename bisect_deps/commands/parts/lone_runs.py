"""Runs one side outside the search: on another Python, or on the code of another revision."""

from __future__ import annotations

import os
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

from bisect_deps.commands.parts.invocation import Invocation
from bisect_deps.commands.parts.trials import Groundwork, lay_groundwork, open_trials
from bisect_deps.installs.clashes import KnownSide
from bisect_deps.model.errors import BisectError
from bisect_deps.model.packages import Mix, Package, Snapshot
from bisect_deps.model.readings import Reading
from bisect_deps.model.results import Result, Trial
from bisect_deps.model.sides import Sides
from bisect_deps.report.trials import describe_trial
from bisect_deps.search.judges.plain import Judge, PatientJudge
from bisect_deps.search.tester import Tester
from bisect_deps.sides.pythons import Pythons
from bisect_deps.sides.revisions import Revision, copy_tree
from bisect_deps.trials.jobs import Check
from bisect_deps.trials.journal.fingerprint import is_tracked, named_paths


@dataclass(frozen=True)
class Side:
    name: str
    snapshot: Snapshot
    mix: Mix


class LoneRuns:
    """Nothing that goes wrong here is an error: the reading is then a skip, and a note says why."""

    def __init__(self, invocation: Invocation, groundwork: Groundwork) -> None:
        self._invocation = invocation
        self._groundwork = groundwork
        self._pythons = Pythons(groundwork.host.interpreter, groundwork.host.base)
        self._trials: list[Trial] = []
        self._canary_runs = 0

    def as_searched(self, side: Side) -> Reading:
        return self._test(side, self._groundwork.check, self._pythons)

    def on_python(self, side: Side, pythons: Pythons) -> Reading:
        side = replace(side, name=f"{side.name} on Python {pythons.trial.version}")
        return self._test(side, self._groundwork.check, pythons)

    def at_revision(self, side: Side, revision: Revision) -> Reading:
        name = f"{side.name} with the code of {revision.name}"
        check = self._groundwork.check
        copy = self._groundwork.workspace.subfolder("revision")
        try:
            copy_tree(revision, copy)
            directory = copy / Path(check.directory).relative_to(revision.root)
            _bring_untracked_scripts(check, directory)
        except (BisectError, OSError, ValueError) as error:
            return self._not_tested(name, error)
        mix = side.mix.having(_in_copy(package, revision.root, copy) for package in side.mix.installed)
        return self._test(Side(name, side.snapshot, mix), replace(check, directory=str(directory)), self._pythons)

    def added_to(self, result: Result) -> Result:
        """Return the result with these runs after its own."""
        trials = [*result.trials, *self._invocation.redactor.everywhere(self._trials)]
        return replace(result, trials=trials, canary_runs=result.canary_runs + self._canary_runs)

    def _test(self, side: Side, check: Check, pythons: Pythons) -> Reading:
        make_judge = PatientJudge if self._invocation.options.flaky else Judge
        sides = Sides.around(side.mix, side.name)
        try:
            groundwork = lay_groundwork(self._invocation, check, pythons, purpose="one side")
            groundwork.store.fetch_mix(side.mix)
            known = [KnownSide(side.mix, side.snapshot)]
            scheduler = open_trials(self._invocation, groundwork, known, frozenset(), make_judge).scheduler
            judge = make_judge(sides, scheduler.log)
            reading = Tester(scheduler, judge).test(side.mix)
        except BisectError as error:
            return self._not_tested(side.name, error)
        scheduler.stop()
        groundwork.journal.finish()
        self._trials += [describe_trial(run, sides, judge) for run in scheduler.log]
        self._canary_runs += scheduler.canary_runs
        return reading

    def _not_tested(self, name: str, error: Exception) -> Reading:
        cause = str(error).partition("\n")[0]
        self._invocation.announcer.note(f"{name} could not be tested: {cause}")
        return Reading.skip(cause)


def _bring_untracked_scripts(check: Check, directory: Path) -> None:
    """Copy the canary's files that git does not track, since a checkout of the revision would leave them in place."""
    for path in named_paths(check.command) + named_paths(check.setup or ""):
        target = directory / path
        is_inside = target.resolve().is_relative_to(directory.resolve())
        if is_inside and os.path.isfile(path) and not target.exists() and not is_tracked(path):
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, target)


def _in_copy(package: Package, root: Path, copy: Path) -> Package:
    """Take a package that lies in the repository from the copy instead."""
    if package.is_local and package.path.is_relative_to(root):
        return replace(package, url=(copy / package.path.relative_to(root)).as_uri())
    return package
