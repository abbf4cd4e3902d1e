"""Runs the canary on the code of GOOD's revision, in a copy that lies outside the user's checkout."""

from __future__ import annotations

import os
import shutil
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from bisect_deps.commands.parts.extra_runs import ExtraRuns, Side
from bisect_deps.model.errors import BisectError
from bisect_deps.model.packages import Change, Package
from bisect_deps.model.readings import Reading
from bisect_deps.model.revisions import Revision
from bisect_deps.search.judges.plain import MakeJudge
from bisect_deps.search.problem import Problem
from bisect_deps.sides.revisions import copy_tree
from bisect_deps.trials.jobs import Check
from bisect_deps.trials.journal.fingerprint import is_tracked, named_paths
from bisect_deps.trials.workspace import Workspace


class OldCode:
    def __init__(self, revision: Revision, good: Side, bad: Side, runs: ExtraRuns, workspace: Workspace) -> None:
        self._revision = revision
        self._good = good
        self._bad = bad
        self._runs = runs
        self._workspace = workspace
        self._on_good: Reading | None = None

    def on_good(self) -> Reading:
        """Return the old code's verdict with GOOD's packages."""
        if not self._on_good and self._check:
            self._on_good = self._runs.test(self._in_copy(self._good), self._check, self._runs.pythons)
        return self._on_good or Reading.skip("the old code cannot be run")

    def breaking_changes(self, problem: Problem, make_judge: MakeJudge) -> list[Change]:
        """Return the changes that BAD has to give up for the old code to pass."""
        if not self._check:
            return []
        answer = self._runs.search(
            self._in_copy(self._good), self._in_copy(self._bad), self._check, problem, make_judge
        )
        if not answer:
            self._on_good = Reading.skip("the old code cannot be run")
            return []
        self._on_good = answer.judge.verdict(answer.sides.good)
        return [move for remedy in answer.remedies for move in remedy.back]

    @cached_property
    def _copy(self) -> Path:
        return self._workspace.subfolder("revision")

    @cached_property
    def _check(self) -> Check | None:
        """The canary as it runs in the copy, which is made on first use."""
        if not self._runs.are_possible:
            return None
        check = self._runs.check
        try:
            copy_tree(self._revision, self._copy)
            directory = self._copy / Path(check.directory).relative_to(self._revision.root)
            _bring_untracked_scripts(check, directory)
        except (BisectError, OSError, ValueError) as error:
            self._runs.not_tested(f"the code of {self._revision.name}", error)
            return None
        return replace(check, directory=str(directory))

    def _in_copy(self, side: Side) -> Side:
        mix = side.mix.having(self._package_in_copy(package) for package in side.mix.installed)
        return Side(f"the code of {self._revision.name} on {side.name}", side.snapshot, mix)

    def _package_in_copy(self, package: Package) -> Package:
        """Take a package that lies in the repository from the copy instead."""
        root = self._revision.root
        if package.is_local and package.path.is_relative_to(root):
            return replace(package, url=(self._copy / package.path.relative_to(root)).as_uri())
        return package


def _bring_untracked_scripts(check: Check, directory: Path) -> None:
    """Copy the canary's files that git does not track, since a checkout of the revision would leave them in place."""
    for path in named_paths(check.command) + named_paths(check.setup or ""):
        target = directory / path
        is_inside = target.resolve().is_relative_to(directory.resolve())
        if is_inside and os.path.isfile(path) and not target.exists() and not is_tracked(path):
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, target)
