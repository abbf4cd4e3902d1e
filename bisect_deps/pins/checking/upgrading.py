"""Upgrades the user's locks in a scratch copy, each with the tool that wrote it."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bisect_deps.model.errors import BisectError, input_error
from bisect_deps.model.packages import Package
from bisect_deps.pins.checking.checker import Checker
from bisect_deps.pins.checking.project import Project
from bisect_deps.pins.checking.tools.finding import all_compiled_locks, compiled_locks, project_locker
from bisect_deps.pins.checking.tools.interface import Locker
from bisect_deps.pins.edited_file import EditedFile
from bisect_deps.pins.edits import Edits
from bisect_deps.textfile import read_text

_PROJECT_LOCKS = ("uv.lock", "poetry.lock", "pdm.lock")


@dataclass(frozen=True)
class Upgraded:
    locks: Sequence[EditedFile]  # the user's locks, with their new text
    releases: frozenset[Package]  # all that they hold, for any Python, extra or group


class Upgrader:
    def __init__(self, checker: Checker, named: Sequence[str], folder: Path) -> None:
        """Take the locks that the named files are or lead to, or else those of the project in the folder."""
        self._checker = checker
        self._lockers: list[Locker] = []  # each after the locks that it reads
        self.sources: list[Path] = []  # the files that the locks are generated from
        if named:
            self._add_named([Path(os.path.abspath(name)) for name in named])
        else:
            self._add_usual(Path(os.path.abspath(folder)))
        for locker in self._lockers:
            if locker.obstacle:
                raise _cannot_upgrade(locker, locker.obstacle)
        for source in self.sources:
            checker.runs.scratch.add(source)
        self.locks = [EditedFile(locker.lock) for locker in self._lockers]  # as they were at the start
        held = [locker.releases(read_text(locker.lock)) for locker in self._lockers]
        self.releases = frozenset[Package]().union(*held)

    @property
    def tool(self) -> str:
        return self._lockers[0].name

    def upgrade(self, edits: Edits) -> Upgraded:
        """Take the newest releases that the edited files allow. Raise Unresolvable if a tool refuses."""
        runs, listener = self._checker.runs, self._checker.listener
        contents = {editor.path.resolve(): editor.content for editor in edits.changed}
        names = {package.name for package in self.releases}
        locks = []
        releases: set[Package] = set()
        for locker, old in zip(self._lockers, self.locks, strict=True):
            listener.working(f"upgrading {os.path.relpath(locker.lock)} with {locker.name}")
            relocked = runs.relock(contents, locker, names)
            if relocked.unfit:
                raise _cannot_upgrade(locker, f"the new lock could not take its place, since {relocked.unfit}")
            if relocked.note:
                listener.note(relocked.note)
            new = EditedFile(locker.lock)
            new.continue_from(old)
            new.text = runs.scratch.as_the_users(relocked.text).replace("\n", old.newline)
            contents[locker.lock.resolve()] = new.content  # a later lock may take this one as its constraints
            locks.append(new)
            releases |= locker.releases(relocked.text)
        return Upgraded(locks, frozenset(releases))

    def _add_usual(self, folder: Path) -> None:
        if not self._add_project(folder):
            self._add_compiled(self._compiled_near([folder / "requirements.in"]))
        if not self._lockers:
            raise BisectError(
                f"there is no lock to upgrade in {folder}: no {', '.join(_PROJECT_LOCKS)}, and no file with the "
                "header of `uv pip compile` or pip-compile. Name one that is elsewhere with -r"
            )

    def _add_named(self, files: Sequence[Path]) -> None:
        compiled = self._compiled_near(files)
        chosen = set()
        for file in files:
            if not file.is_file():
                raise input_error(os.path.relpath(file), None, "no such file")
            if file.name in (*_PROJECT_LOCKS, "pyproject.toml") and self._add_project(file.parent):
                continue
            checker = self._checker
            own = {file} & set(compiled)
            own = own or {each.lock for each in compiled_locks([file], checker.workshop, checker.target)}
            if not own:
                cause = (
                    "it is no lock of uv, Poetry, PDM or pip-tools, and no lock nearby is compiled from it; "
                    "name the lock with -r"
                )
                raise input_error(os.path.relpath(file), None, cause)
            chosen |= own
        self._add_compiled([lock for lock in compiled if lock in chosen])

    def _add_project(self, folder: Path) -> bool:
        """Add the lock of the project in this folder. Return whether it has one."""
        project = Project(folder / "pyproject.toml", Edits())
        if not project.pyproject.is_file():
            return False
        locker = project_locker(project, self._checker.workshop)
        if not locker or not locker.lock.is_file():
            return False
        if locker.lock not in [each.lock for each in self._lockers]:
            self._lockers.append(locker)
            self.sources += dict.fromkeys([project.file, project.workspace.file])
        return True

    def _compiled_near(self, files: Sequence[Path]) -> list[Path]:
        return [each.lock for each in all_compiled_locks(files, self._checker.workshop, self._checker.target)]

    def _add_compiled(self, locks: Sequence[Path]) -> None:
        for locker in all_compiled_locks(locks, self._checker.workshop, self._checker.target):
            if locker.lock in locks:
                self._lockers.append(locker)
                self.sources += locker.files


def _cannot_upgrade(locker: Locker, why: str) -> BisectError:
    return input_error(os.path.relpath(locker.lock), None, f"cannot be upgraded: {why}")
