"""Says what the user's files resolve to, once they are edited."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from bisect_deps.index.interpreter import Interpreter
from bisect_deps.index.resolving import Unresolvable
from bisect_deps.index.uv import Uv
from bisect_deps.model.events import Listener
from bisect_deps.model.packages import Indexes, Mix, Package
from bisect_deps.pins.checking.compiling import Compiler, Install
from bisect_deps.pins.checking.locks import agrees, installed_by, saved_like
from bisect_deps.pins.checking.plan import make_plan
from bisect_deps.pins.checking.project_installs import ProjectInstalls
from bisect_deps.pins.checking.runs import Runs
from bisect_deps.pins.checking.scratch import Scratch
from bisect_deps.pins.checking.tools.finding import project_locker
from bisect_deps.pins.checking.tools.interface import Locker, Relocked, Workshop
from bisect_deps.pins.edits import Edits
from bisect_deps.snapshots.target import Target
from bisect_deps.textfile import read_text


@dataclass(frozen=True)
class Request:
    edits: Edits  # the files as edited; with no change in them, this is the project as it stands
    roots: Sequence[Path]  # the files that people install from
    prefer: Mix  # versions to keep wherever the files allow them
    watch: Collection[str] = ()  # the packages whose bad releases must be out of reach
    upgrade: Collection[str] = ()  # take the newest release that the files allow, whatever `prefer` or a lock has
    also: Collection[str] = ()  # names to ask for as well, where the files only constrain
    published: bool = False  # the watched packages must be out of reach for those who see only the metadata, too


@dataclass(frozen=True)
class Resolution:
    # By name: what the trials' Python gets, with the chosen extras and the default and chosen groups.
    # The project itself and its workspace's members are there as editable local packages, if its tool installs them.
    packages: Mapping[str, Package]
    # For each watched package, every version that some Python, extra, group or single install can end up with, when
    # the resolver keeps `prefer`'s version if it may. A package that nothing installs has none.
    reachable: Mapping[str, frozenset[str]]
    tool: str  # "uv", "poetry", "pdm" or "pip-tools"
    notes: tuple[str, ...] = ()  # for the user, such as that uv stood in for a tool that is not installed
    locks: Mapping[Path, bytes] = field(default_factory=dict)  # the project's locks, regenerated, moving nothing else


@dataclass(frozen=True)
class Checker:
    uv: Uv
    python: Interpreter
    target: Target
    environ: Mapping[str, str]  # the user's
    scratch: Path  # an empty folder, which is removed when the command ends
    listener: Listener

    def resolve(self, request: Request) -> Resolution:
        """Resolve the files. Raise `Unresolvable`, with the tool's own reason, if they have no solution."""
        self.listener.working(f"resolving {', '.join(map(os.path.relpath, request.roots))}")
        return _Check(request, self.target, self._runs, self._workshop).resolve()

    @cached_property
    def _workshop(self) -> Workshop:
        return Workshop(self.uv, self.python, Scratch(self.scratch / "copy"), self.environ)

    @cached_property
    def _runs(self) -> Runs:
        copy = self._workshop.scratch
        return Runs(copy, Compiler(self.uv, self.python, self.target, copy, self.scratch.resolve() / "uv"))


class _Check:
    """Gathers the answer to one request."""

    def __init__(self, request: Request, target: Target, runs: Runs, workshop: Workshop) -> None:
        self.request = request
        self.target = target
        self.runs = runs
        self.workshop = workshop
        self.contents = {editor.path.resolve(): editor.content for editor in request.edits.changed}
        self.versions = {each.name: each.version for each in request.prefer.installed if each.parsed_version}
        self.preferred = {name: version for name, version in self.versions.items() if name not in request.upgrade}
        self.plan = make_plan(request.edits, request.roots, request.also, target, self.preferred)

        self.packages: dict[str, Package] = {}
        self.releases: set[Package] = set()
        self.tool = "uv"
        self.notes: list[str] = []
        self.locks: dict[Path, bytes] = {}

    def resolve(self) -> Resolution:
        for part in self.plan.projects:
            self.runs.scratch.add(part.project.workspace.file)
        for install in self.plan.installs:
            compiled = self.runs.compile(self.contents, install, self.preferred)
            self.packages.update(compiled.packages)
            self.releases |= compiled.releases
        for part in self.plan.projects:
            self._check_project(part)

        reachable = {}
        for name in self.request.watch:
            reachable[name] = frozenset(each.version for each in self.releases if each.name == name and each.version)
        packages = {name: self._as_preferred(package) for name, package in self.packages.items()}
        return Resolution(packages, reachable, self.tool, tuple(dict.fromkeys(self.notes)), self.locks)

    def _check_project(self, part: ProjectInstalls) -> None:
        locker = project_locker(part.project, self.workshop)
        relocked = self._relock(locker) if locker else None
        if locker and relocked and part.project.workspace is part.project:
            self._take_packages_from(locker, relocked)
        for each in part.installed:
            if package := each.package:
                self.packages[package.name] = package

        further = []
        if not relocked:  # a lock covers every Python, extra and group
            further += part.each_part()
        if self.request.published:
            further += part.published()
        if self.request.watch:
            for install in further:
                self._reach(install)

    def _reach(self, install: Install) -> None:
        """Note what an install ends up with. If it had no solution before the edit either, leave it out."""
        try:
            self.releases |= self.runs.compile(self.contents, install, self.preferred).releases
        except Unresolvable:
            if self._resolved_before(install):
                raise
            self.notes.append(f"{install.label} was not checked, since it does not resolve without the edit either")

    def _resolved_before(self, install: Install) -> bool:
        projects = make_plan(Edits(), self.request.roots, (), self.target, self.preferred).projects
        before = [each for part in projects for each in (*part.each_part(), *part.published())]
        try:
            for each in before:
                if (each.label, each.folder) == (install.label, install.folder):
                    self.runs.compile({}, each, self.preferred)
        except Unresolvable:
            return False
        return True

    def _relock(self, locker: Locker) -> Relocked | None:
        """Have a lock's own tool take the edit. Return None if the tool is absent, or cannot lock the project as is."""
        name = os.path.relpath(locker.lock)
        if not locker.is_installed:
            self.notes.append(f"{locker.name} is not installed, so uv checked the edit, and {name} is not relocked")
            return None
        upgrade = set(self.request.upgrade)
        try:
            relocked = self.runs.relock(self.contents, locker, upgrade)
        except Unresolvable as refusal:
            if self._locked_before(locker):
                raise
            self.notes.append(f"{name} is not relocked, since that fails without the edit too: {refusal}")
            return None
        if locker.name != "uv":
            self.tool = locker.name
        if relocked.note:
            self.notes.append(relocked.note)
        self.releases |= locker.releases(relocked.text)
        if not locker.lock.is_file():
            return relocked

        if relocked.unfit:
            self.notes.append(f"{name} is not relocked, since {relocked.unfit}")
        else:
            self.locks[locker.lock] = saved_like(locker.lock, self.runs.scratch.as_the_users(relocked.text))
        # A release that the lock merely kept says nothing of what the next upgrade brings.
        kept = {each.name for each in locker.releases(read_text(locker.lock)) & locker.releases(relocked.text)}
        if held := kept & set(self.request.watch) - upgrade:
            self.releases |= locker.releases(self.runs.relock(self.contents, locker, upgrade | held).text)
        return relocked

    def _locked_before(self, locker: Locker) -> bool:
        try:
            self.runs.relock({}, locker, ())
        except Unresolvable:
            return False
        return True

    def _take_packages_from(self, locker: Locker, relocked: Relocked) -> None:
        """Let the new lock say what is installed, if the old one held the preferred versions."""
        if locker.lock not in self.locks or self.request.also:
            return
        if agrees(installed_by(locker.lock, read_text(locker.lock), self.target), self.versions):
            locked = installed_by(locker.lock, self.runs.scratch.as_the_users(relocked.text), self.target)
            if len(self.plan.installs) == 1:
                self.packages.clear()
            self.packages.update(locked)

    def _as_preferred(self, package: Package) -> Package:
        """Spell a release as `prefer` does, so that only real moves tell the two apart."""
        known = self.request.prefer.named(package.name)
        if not known or known.url or package.url:
            return package
        if known.parsed_version == package.parsed_version:
            return known
        if package.indexes == Indexes():
            return replace(package, indexes=known.indexes)
        return package
