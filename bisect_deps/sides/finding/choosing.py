"""Turns the user's words, which may be none, into the pairs of sides to try and the options that go with each."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from bisect_deps.model.errors import BisectError, input_error
from bisect_deps.model.options import Options
from bisect_deps.sides.finding import history
from bisect_deps.sides.finding.locks import locks_at, locks_in_tree, project_folder, spelled_at
from bisect_deps.sides.finding.own_requirements import OwnRequirements, own_requirements
from bisect_deps.sides.finding.pairs import NOW, Pair, pairs_of_dates, pairs_of_locks
from bisect_deps.sides.finding.parts import Kind
from bisect_deps.sides.kinds import is_dated, is_revision
from bisect_deps.snapshots.instants import parse_release
from bisect_deps.snapshots.projects import project_name

_MEANT_AS_A_REVISION = re.compile(r"(HEAD|origin/[^:]+|[\w/-]+[~^][\d~^]*)")
_SHALLOW = (
    "this clone is shallow, so earlier commits and the merge base may be out of reach; "
    "`git fetch --unshallow` gets them, as does `fetch-depth: 0` in GitHub Actions"
)


@dataclass(frozen=True)
class Choice:
    good: str
    bad: str
    options: Options
    notes: tuple[str, ...]  # on what was chosen for the user, and why
    if_unresolvable: Choice | None = None


def choices(good: str | None, bad: str | None, options: Options) -> list[Choice]:
    """Return at least one choice. There are several only if no side was given."""
    chooser = _Chooser(options)
    if good is None and bad is not None:
        raise BisectError("BAD was given without GOOD; give both, GOOD alone, or neither")
    if good is None:
        return chooser.without_sides()
    if bad is None:
        return [chooser.against_the_tree(good)]
    return [chooser.between(good, bad)]


class _Chooser:
    """Reads the project's files only when it has to, since sides that were given may be unrelated to them."""

    def __init__(self, options: Options) -> None:
        self._options = options

    def between(self, good: str, bad: str) -> Choice:
        pair = Pair(self._with_its_lock(good), self._with_its_lock(bad))
        return self._choice(pair, found_a_lock=(pair.good, pair.bad) != (good, bad))

    def against_the_tree(self, good: str) -> Choice:
        good = self._with_its_lock(good)
        locks = [lock for lock in self._locks if str(lock) != os.path.abspath(good)]
        if not locks or len(locks) < len(self._locks):
            return self._choice(Pair(good, NOW, "BAD is the working tree's requirements, resolved now"))
        name = good.rpartition(":")[2]
        twin = next((lock for lock in locks if lock.name == os.path.basename(name)), locks[0])
        return self._choice(Pair(good, os.path.relpath(twin), "BAD is the working tree's lock"), found_a_lock=True)

    def without_sides(self) -> list[Choice]:
        pairs: dict[tuple[str, str], Pair] = {}
        for pair in self._pairs():
            pairs.setdefault((pair.good, pair.bad), pair)
        if not pairs:
            cause = f"{self._folder} has no lock that has changed, and no project or requirements file to resolve"
            if history.is_shallow():
                cause += f"; {_SHALLOW}"
            raise BisectError(f"no sides were found: {cause}. Give GOOD and BAD, or -r FILE.")
        first, *others = [self._choice(pair, found_a_lock=bool(self._locks)) for pair in pairs.values()]
        if history.is_shallow():
            first = replace(first, notes=(*first.notes, _SHALLOW))
        return [first, *others]

    def _pairs(self) -> Iterator[Pair]:
        files = self._options.requirements or self._own.files
        if self._locks:
            yield from pairs_of_locks(self._locks, can_resolve=bool(files))
        elif files:
            yield from pairs_of_dates([Path(file) for file in files])

    @cached_property
    def _folder(self) -> Path:
        return project_folder(self._options)

    @cached_property
    def _own(self) -> OwnRequirements:
        return own_requirements(self._folder, self._options)

    @cached_property
    def _locks(self) -> list[Path]:
        """The working tree's. Whoever gives -r wants it resolved."""
        if self._options.requirements:
            return []
        return locks_in_tree(self._folder)

    def _with_its_lock(self, side: str) -> str:
        """Let a revision stand for its lock, if it has one."""
        if not is_revision(side):
            _refuse_missing_revision(side)
            return side
        if self._options.requirements:
            return side
        locks = locks_at(side, self._folder)
        if not locks:
            return side
        return spelled_at(side, locks[0])

    def _choice(self, pair: Pair, *, found_a_lock: bool = False) -> Choice:
        notes = []
        if pair.why:
            notes.append(f"GOOD is {pair.good} and BAD is {pair.bad}: {pair.why}")
        options = self._options
        dated = [side for side in (pair.good, pair.bad) if is_dated(side)]
        if not options.requirements and (dated or found_a_lock):
            options = self._options_for(pair, dated, found_a_lock)
            notes += self._notes_on(options, is_resolved=bool(dated))
        choice = Choice(pair.good, pair.bad, options, tuple(notes))
        if pair.if_unresolvable:
            return replace(choice, if_unresolvable=self._choice(pair.if_unresolvable))
        return choice

    def _options_for(self, pair: Pair, dated: list[str], found_a_lock: bool) -> Options:
        """Name the parts that were chosen, so that locks, the pin's comment and the reported command have them too."""
        options, own = self._options, self._own
        project = own.project
        groups, extras = own.named(Kind.GROUP), own.named(Kind.EXTRA)
        has_release = parse_release(pair.good) or parse_release(pair.bad)
        if project and len(dated) == 1 and not has_release and self._locks:
            groups += tuple(project.default_groups)  # the lock has them, so they must not look removed
        if not dated and not (project and project.tool):
            groups, extras = (), ()  # a compiled file has no parts to choose from
        options = replace(options, group=_joined(options.group, groups), extra=_joined(options.extra, extras))
        if has_release:  # without -r, it would be resolved alone
            options = replace(options, requirements=own.files)
        if options.package or options.all_packages or not project:
            return options
        if project.workspace.folder != project.folder and (found_a_lock or self._locks):
            return replace(options, package=(project_name(project.folder),))
        if own.installs_project and not options.project:
            return replace(options, project=os.path.relpath(project.folder))
        return options

    def _notes_on(self, options: Options, *, is_resolved: bool) -> list[str]:
        unremarkable = list(self._options.group)
        if self._own.project and not is_resolved:  # a lock installs these unasked
            unremarkable += self._own.project.default_groups
        added = [f"the group {name}" for name in options.group if name not in unremarkable]
        added += [f"the extra {name}" for name in options.extra if name not in self._options.extra]
        if is_resolved and self._own.files:
            own = self._own.description
            items = [own, *(part for part in added if part not in map(str, self._own.parts))]
            chosen = ", ".join(filter(None, items))
            return [f"without -r, the requirements are: {chosen}. To choose others, give -r, --group or --extra"]
        if added:
            return [f"installing {', '.join(added)} from the locks. To choose others, give --group or --extra"]
        return []


def _refuse_missing_revision(side: str) -> None:
    if os.path.lexists(side) or not _MEANT_AS_A_REVISION.fullmatch(side):
        return
    cause = "no such file, and git knows no such revision"
    if history.is_shallow():
        cause += f"; {_SHALLOW}"
    raise input_error(side, None, cause)


def _joined(given: tuple[str, ...], chosen: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys([*given, *chosen]))
