"""Resolves the sides that are an instant, a revision or a release."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import cached_property, partial
from pathlib import Path

from bisect_deps.index.interpreter import Interpreter
from bisect_deps.index.releases import Releases
from bisect_deps.index.resolving import InstallScript, Unresolvable, Wanted, compile_lock
from bisect_deps.index.uv import Uv, timestamp
from bisect_deps.installs.installer import extras_of_build
from bisect_deps.installs.litter import trees_left_clean
from bisect_deps.model.errors import BisectError
from bisect_deps.model.events import Listener
from bisect_deps.model.options import Options, names_in
from bisect_deps.model.packages import Indexes, Package
from bisect_deps.model.revisions import Revision
from bisect_deps.model.snapshots import Snapshot
from bisect_deps.sides.finding.locks import project_folder
from bisect_deps.sides.finding.own_requirements import own_requirements
from bisect_deps.sides.kinds import is_revision, needs_resolving
from bisect_deps.sides.later_releases import LaterReleases
from bisect_deps.sides.left_out import tool_left_out
from bisect_deps.sides.old_requirements import old_tree
from bisect_deps.sides.projects import chosen_projects, is_project_file, refuse_unknown, with_projects
from bisect_deps.sides.revisions import date_of, revision_of
from bisect_deps.sides.scripts import Replayer, ScriptReader, with_scripts
from bisect_deps.sides.unbuildable import OtherBuilds
from bisect_deps.snapshots.collector import no_such
from bisect_deps.snapshots.document import Document
from bisect_deps.snapshots.instants import note_on_instant, parse_instant, parse_release
from bisect_deps.snapshots.layout import Layout
from bisect_deps.snapshots.opening import open_document
from bisect_deps.snapshots.requirements import allows_prereleases, indexes_of, together
from bisect_deps.snapshots.resolution import ResolvedPackage, read_resolution
from bisect_deps.snapshots.sides import read_side
from bisect_deps.snapshots.target import Target

# A release's lockstep companions may follow it by a little.
AFTER_UPLOAD = (timedelta(seconds=1), timedelta(hours=1), timedelta(days=1), timedelta(days=7))
PROJECT_FILE_SUFFIXES = (".toml", ".py", ".cfg")
_UNKNOWN_EXTRA = re.compile(r"Requested extras? not found")


@dataclass(frozen=True)
class Resolver:
    options: Options
    target: Target
    uv: Uv
    python: Interpreter
    releases: Releases
    now: Callable[[], datetime]
    listener: Listener
    read_script: ScriptReader
    later_releases: LaterReleases
    _instants: list[datetime] = field(default_factory=list)  # that have been resolved, GOOD's first
    _more_lines: tuple[str, ...] = ()  # requirements that no option names

    def side(self, side: str) -> Snapshot:
        """Return what a side of any kind has installed."""
        if not needs_resolving(side):
            return read_side(side, self.target)
        self.listener.working(f"resolving {side}")
        if release := parse_release(side):
            snapshot = self.with_release(release)
        elif is_revision(side) and (revision := revision_of(side)):
            snapshot = self._at_revision(revision)
        elif self._with_defaults._has_requirements:
            snapshot = self.as_of(self.instant(side))
        else:
            raise BisectError(
                f"{side} is an instant (a date or time), so say what to resolve as of then: -r requirements.txt"
            )
        if self.uv.undated:
            names = ", ".join(sorted(self.uv.undated))
            self.listener.note(f"held at their newest release, since their index gives no upload times: {names}")
        for note in self.later_releases.notes_on(snapshot.packages):
            self.listener.note(note)
        resolver = self._resolver_of(side)
        unread = [note for script in resolver._scripts.values() for note in script.notes]
        return replace(snapshot, source=side, notes=(*unread, *resolver._notes_on_unused_parts()))

    def tool_left_out(self, side: Snapshot) -> str | None:
        """Say which group or extra a resolved side needs for the canary's own tool, if it needs one."""
        if not self.options.canary or not needs_resolving(side.source):
            return None
        return tool_left_out(self.options.canary, side, self._resolver_of(side.source)._projects)

    def instant(self, text: str) -> datetime:
        instant = parse_instant(text, self.now())
        if note := note_on_instant(text, instant):
            self.listener.note(note)
        return instant

    def as_of(self, instant: datetime | None) -> Snapshot:
        """Resolve the project's requirements as of an instant."""
        resolver = self._with_defaults
        return resolver.resolve(resolver._wanted, instant)

    def allows(self, releases: Sequence[Package], instant: datetime | None) -> bool:
        """Whether the project's requirements can be met with these releases, though some may be yanked."""
        resolver = self._with_defaults
        pins = tuple(release.requirement for release in releases)

        def resolve_pinned(wanted: Wanted) -> tuple[Package, ...]:
            return resolver._resolve_one(replace(wanted, constraints=(*wanted.constraints, *pins)), instant)

        try:
            Replayer(resolve_pinned, self.releases).installed_by(resolver._wanted)
        except Unresolvable:
            return False
        return True

    @property
    def requirements_files(self) -> tuple[str, ...]:
        """The files from which an instant is resolved."""
        return self._with_defaults.options.requirements

    def with_release(self, release: Package) -> Snapshot:
        """Resolve the project's requirements with this release, as of its upload unless --as-of says otherwise."""
        extras = f"[{','.join(sorted(release.extras))}]" if release.extras else ""
        wanted = replace(self._wanted, lines=(f"{release.name}{extras}=={release.version}", *self._wanted.lines))
        if self.options.as_of:
            return self.resolve(wanted, self.instant(self.options.as_of))
        file = self.releases.preferred_file(self.releases.files_of(replace(release, indexes=wanted.indexes)))
        if not file or not file.uploaded:
            return self.resolve(wanted, None)
        for delay in AFTER_UPLOAD[:-1]:
            with suppress(Unresolvable):
                return self.resolve(wanted, file.uploaded + delay)
        return self.resolve(wanted, file.uploaded + AFTER_UPLOAD[-1])

    def resolve(self, wanted: Wanted, instant: datetime | None) -> Snapshot:
        packages = Replayer(partial(self._resolve_one, instant=instant), self.releases).installed_by(wanted)
        if not instant:
            return Snapshot("now", packages)
        self._instants.append(instant)
        return Snapshot(timestamp(instant), packages, instant=instant)

    def _resolve_one(self, wanted: Wanted, instant: datetime | None) -> tuple[Package, ...]:
        requirements_of = partial(self._other_builds.requirements_of, earlier=self._instants[:1])
        compile_with = partial(compile_lock, self.uv, self.python, wanted, instant, requirements_of)
        try:
            with trees_left_clean([project.folder for project in self._projects]):
                lock = self.later_releases.resolve(compile_with, instant, wanted.indexes)
        except Unresolvable as error:
            if _UNKNOWN_EXTRA.search(str(error)):
                self._refuse_unknown_extras(instant)
            raise
        resolution = read_resolution(lock, replace(self.target, extras=(), groups=()))
        return tuple(self._as_installed(resolved, wanted.indexes, instant) for resolved in resolution)

    @property
    def allows_prereleases(self) -> bool:
        """Whether --pre, a requirements file or uv's settings allow pre-releases of every package."""
        if self.uv.access.prerelease == "allow":
            return True
        with suppress(BisectError):  # a file that we cannot read is refused if a side is resolved from it
            return any(allows_prereleases(document, self.target) for document in self._plain_files)
        return False

    @cached_property
    def _with_defaults(self) -> Resolver:
        """This resolver, with the project's own requirements unless -r was given."""
        if self.options.requirements:
            return self
        return self._with_requirements_in(project_folder(self.options))

    def _with_requirements_in(self, folder: Path) -> Resolver:
        own = own_requirements(folder, self.options)
        return replace(self, options=replace(self.options, requirements=own.files), _more_lines=own.lines)

    def _resolver_of(self, side: str) -> Resolver:
        """A release needs no project, so it is not given one unasked."""
        if parse_release(side):
            return self
        return self._with_defaults

    @property
    def _has_requirements(self) -> bool:
        return bool(self.options.requirements or self._projects)

    def _at_revision(self, revision: Revision) -> Snapshot:
        """Resolve a revision's own requirements as of its date."""
        with old_tree(revision) as tree:
            options = tree.options_like(self.options)
            extras, groups = tuple(names_in(*options.extra)), tuple(names_in(*options.group))
            then = replace(self, options=options, target=replace(self.target, extras=extras, groups=groups))
            if not options.requirements:
                then = then._with_requirements_in(tree.folder_for(self.options))
            if not then.options.requirements:
                raise BisectError(f"{revision.name} has no lock, project or requirements file; name one with -r")
            snapshot = then.resolve(then._wanted, date_of(revision.commit))
            return replace(snapshot, packages=tuple(map(tree.in_checkout, snapshot.packages)))

    @cached_property
    def _other_builds(self) -> OtherBuilds:
        return OtherBuilds(self.releases)

    @cached_property
    def _projects(self) -> list[Layout]:
        files = self.options.requirements
        if not files and not self.options.project and self.target.chooses_members:
            files = ("pyproject.toml",)
        for file in filter(is_project_file, files):
            open_document(file)  # raises if it cannot be read
        return chosen_projects(files, self.options.project, self.target)

    @cached_property
    def _scripts(self) -> dict[str, InstallScript]:
        files = [file for file in self.options.requirements if not file.endswith(PROJECT_FILE_SUFFIXES)]
        return {file: script for file in files if (script := self.read_script(open_document(file), self.target))}

    @cached_property
    def _plain_files(self) -> list[Document]:
        files = [file for file in self.options.requirements if file not in self._scripts]
        return [open_document(file) for file in files if not file.endswith(PROJECT_FILE_SUFFIXES)]

    @cached_property
    def _wanted(self) -> Wanted:
        """What the -r files and the project ask for."""
        named = [indexes_of(document, self.target) for document in self._plain_files]
        files = [file for file in self.options.requirements if file not in self._scripts]
        wanted = Wanted(
            files=tuple(open_document(file).name for file in files if not is_project_file(file)),
            lines=self._more_lines,
            indexes=together(named),
            prerelease="allow" if self.allows_prereleases else self.uv.access.prerelease,
        )
        return with_scripts(with_projects(wanted, self._projects, self.target), list(self._scripts.values()))

    def _notes_on_unused_parts(self) -> tuple[str, ...]:
        """Note the extras and groups that were asked for where there is no project. The other side may have them."""
        if self._projects:
            return ()
        owner = " or ".join(self.options.requirements) or "a side without -r or --project"
        notes = [no_such(owner, "extra", name, []) for name in self.target.extras]
        notes += [no_such(owner, "group", name, []) for name in self.target.groups]
        return tuple(notes)

    def _refuse_unknown_extras(self, instant: datetime | None) -> None:
        """Build the projects whose extras are computed, and raise an error that lists those."""
        known = []
        for project in self._projects:
            known += project.extras
            if not project.lists_its_extras:
                known += extras_of_build(self.uv, self.python.executable, project.folder, instant)
        refuse_unknown("extra", self.target.extras, known, self._projects)

    def _as_installed(self, resolved: ResolvedPackage, indexes: Indexes, instant: datetime | None) -> Package:
        """Return the package, tied to the file that an installer would have taken at that instant."""
        if not resolved.file_names:  # a folder, a repository or an archive
            return resolved.package
        package = Package(resolved.package.name, resolved.package.version, indexes=indexes)
        if not instant:
            return package
        file = self._preferred(resolved.file_names)
        if package.name in self.uv.undated:
            return replace(package, file=file)
        return replace(package, file=file, as_of=self.later_releases.instant_for(package.name, instant))

    def _preferred(self, file_names: Sequence[str]) -> str:
        """Return the file that an installer would take, or the first if it would take none."""
        priorities = {}
        for name in file_names:
            if priority := self.python.file_priority(name):
                priorities[name] = priority
        return max(priorities, key=lambda name: priorities[name], default=file_names[0])
