"""Says what the user's files resolve to, once they are edited."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from bisect_deps.index.interpreter import Interpreter
from bisect_deps.index.resolving import Unresolvable
from bisect_deps.index.uv import Uv
from bisect_deps.model.events import Listener
from bisect_deps.model.packages import Indexes, Mix, Package
from bisect_deps.pins.checking.compiling import Compiled, Compiler, Install
from bisect_deps.pins.checking.plan import make_plan
from bisect_deps.pins.checking.project_installs import ProjectInstalls
from bisect_deps.pins.checking.relocking import Relocking
from bisect_deps.pins.checking.runs import Contents, Runs
from bisect_deps.pins.checking.scratch import Scratch
from bisect_deps.pins.checking.tools.compiled import CompiledLock
from bisect_deps.pins.checking.tools.finding import compiled_locks, project_locker
from bisect_deps.pins.checking.tools.interface import Workshop
from bisect_deps.pins.edits import Edits
from bisect_deps.snapshots.target import Target


@dataclass(frozen=True)
class Request:
    edits: Edits  # the files as edited; with no change in them, this is the project as it stands
    roots: Sequence[Path]  # the files that people install from
    prefer: Mix  # versions to keep wherever the files allow them
    watch: Collection[str] = ()  # the packages whose bad releases must be out of reach
    upgrade: Collection[str] = ()  # take the newest release that the files allow, whatever `prefer` or a lock has
    also: Collection[str] = ()  # names to ask for as well, where the files only constrain
    extras: tuple[str, ...] = ()  # besides those that the options choose
    groups: tuple[str, ...] = ()
    together: bool = False  # the roots make one environment, so each has to obey the others
    published: bool = False  # the watched packages must be out of reach for those who see only the metadata, too
    tested: Collection[Package] = ()  # the releases that the edit is meant to lead to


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
    left_out: bool = False  # an install had no solution even without the edit, so `packages` may lack some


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
        extras, groups = (*self.target.extras, *request.extras), (*self.target.groups, *request.groups)
        return _Check(request, replace(self.target, extras=extras, groups=groups), self.runs, self.workshop).resolve()

    @cached_property
    def workshop(self) -> Workshop:
        return Workshop(self.uv, self.python, Scratch(self.scratch / "copy"), self.environ)

    @cached_property
    def runs(self) -> Runs:
        copy = self.workshop.scratch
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
        if request.together:
            self.plan.join_requirement_files()

        self.packages: dict[str, Package] = {}
        self.releases: set[Package] = set()
        self.notes: list[str] = []
        self.left_out = False
        self.relocking = Relocking(runs, request.watch, request.upgrade, request.tested)

    def resolve(self) -> Resolution:
        for part in self.plan.projects:
            self.runs.scratch.add(part.project.workspace.file)
        lockers = self._relock_compiled()
        self._resolve_installs()
        for locker in lockers:
            if not self.plan.projects and locker.files == [Path(os.path.abspath(root)) for root in self.request.roots]:
                self._take_packages_from(locker.lock)
        for part in self.plan.projects:
            self._check_project(part)

        releases = self.releases | self.relocking.releases
        reachable = {}
        for name in self.request.watch:
            reachable[name] = frozenset(each.version for each in releases if each.name == name and each.version)
        packages = {name: self._as_preferred(package) for name, package in self.packages.items()}
        notes = tuple(dict.fromkeys([*self.relocking.notes, *self.notes]))
        return Resolution(packages, reachable, self.relocking.tool, notes, self.relocking.locks, self.left_out)

    def _relock_compiled(self) -> list[CompiledLock]:
        """Relock the compiled requirements. That comes first, since other files may take them as constraints."""
        lockers = compiled_locks([*self.request.roots, *self.contents], self.workshop, self.target)
        for locker in lockers:
            for file in locker.files:
                self.runs.scratch.add(file)
            if relocked := self.relocking.relock(locker, self.contents):
                self.contents[locker.lock.resolve()] = self.runs.scratch.as_the_users(relocked.text).encode()
        return lockers

    def _check_project(self, part: ProjectInstalls) -> None:
        relocked = None
        if locker := project_locker(part.project, self.workshop):
            relocked = self.relocking.relock(locker, self.contents)
            if part.project.workspace is part.project:  # otherwise the lock speaks for more than this member
                self._take_packages_from(locker.lock)
        for each in part.installed(self.target):
            if package := each.package:
                self.packages[package.name] = package

        further = []
        if not relocked:  # a lock covers every Python, extra and group
            further += part.each_part()
        if self.request.published:
            further += part.published()
        if self.request.watch:
            for install in further:
                self._compile_unless_broken(install)

    def _resolve_installs(self) -> None:
        """Resolve each install, and let the later ones win. At least one must have a solution."""
        results = [self._compile_unless_broken(install) for install in self.plan.installs]
        if not any(results):
            self._compile(self.contents, self.plan.installs[0])  # raises, with uv's reason
        self.left_out = not all(results)
        for compiled in results:
            if compiled:
                self.packages.update(compiled.packages)

    def _compile_unless_broken(self, install: Install) -> Compiled | None:
        """Resolve an install, and note what it reaches. If it had no solution before the edit either, leave it out."""
        try:
            compiled = self._compile(self.contents, install)
        except Unresolvable:
            if self._resolves_without_the_edit(install):
                raise
            self.notes.append(f"{install.label} was not checked, since it does not resolve without the edit either")
            return None
        self.releases |= compiled.releases
        return compiled

    def _resolves_without_the_edit(self, install: Install) -> bool:
        plan = make_plan(Edits(), self.request.roots, self.request.also, self.target, self.preferred)
        try:
            if before := plan.counterpart_of(install):
                self._compile({}, before)
        except Unresolvable:
            return False
        return True

    def _compile(self, contents: Contents, install: Install) -> Compiled:
        if self.workshop.uv.access.indexes_for(install.wanted.indexes) == Indexes():  # nothing names an index
            install = replace(install, wanted=replace(install.wanted, indexes=_commonest_indexes(self.request.prefer)))
        return self.runs.compile(contents, install, self.preferred)

    def _take_packages_from(self, lock: Path) -> None:
        """Let a regenerated lock say what is installed, if the user's lock had the preferred versions."""
        locked = self.relocking.installed(lock, self.versions, self.target)
        if locked and len(self.plan.installs) == 1 and not self.request.also:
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


def _commonest_indexes(mix: Mix) -> Indexes:
    """Return where most of a mix's releases come from."""
    counts = Counter(package.indexes for package in mix.installed if not package.url)
    return max(counts, key=lambda indexes: counts[indexes], default=Indexes())
