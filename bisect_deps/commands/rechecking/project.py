"""The user's files as `recheck` edits them, and what they resolve to."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from bisect_deps.commands.rechecking.additions import Additions
from bisect_deps.commands.rechecking.computed import lines_for_extras, lists_read_by, with_fresh_metadata
from bisect_deps.commands.rechecking.pins import PinInFile
from bisect_deps.index.resolving import Unresolvable
from bisect_deps.model.packages import Key, Mix, Package
from bisect_deps.pins import undo
from bisect_deps.pins.checking.checker import Checker, Request, Resolution
from bisect_deps.pins.edit import raise_floor
from bisect_deps.pins.editor import Editor
from bisect_deps.pins.edits import Edits
from bisect_deps.pins.files import locks_beside
from bisect_deps.pins.survey import Applies, entries_for, find_pin
from bisect_deps.search.recheck import Finding, Question
from bisect_deps.snapshots.sides import read_side


@dataclass
class Project:
    """A pin that can go is taken out of `edits` at once, and the later ones are tested without it."""

    roots: Sequence[Path]
    edits: Edits = field(default_factory=Edits)
    lifted: dict[Key, Package | None] = field(default_factory=dict)  # what those pins were holding back
    locks: dict[Path, bytes] = field(default_factory=dict)  # regenerated without them
    additions: Additions = field(default_factory=Additions)

    def having(self, additions: Additions) -> Project:
        """Return the project as one canary needs it. The two share their edits."""
        return replace(self, additions=additions)

    @property
    def files(self) -> list[Path]:
        """All that have a say in what is installed, but for those that they include."""
        installed_from = [*self.roots, *self.additions.files]
        return [*installed_from, *lists_read_by(installed_from)]

    @property
    def editors(self) -> list[Editor]:
        return self.edits.with_includes(self.files)

    def resolve(self, checker: Checker, edits: Edits | None = None, upgrade: Collection[str] = ()) -> Resolution:
        """Resolve the files as they stand, or as `edits` has them. A lock's versions stay unless they are upgraded."""
        edits = edits or self.edits
        entries = [entry for editor in self.editors for entry in editor.entries() if not entry.for_builds]
        only_constrains = all(entry.is_constraint for entry in entries)
        files = [*self.additions.files, *self.roots]  # where they are separate installs, the later one wins
        target = replace(checker.target, extras=(*checker.target.extras, *self.additions.extras))
        also = {*self.additions.lines, *lines_for_extras(files, edits, target)}
        if only_constrains:
            also |= {entry.name for entry in entries}
        request = Request(
            with_fresh_metadata(files, edits),
            files,
            prefer=self._locked(checker),
            upgrade=sorted({*upgrade, *(key.name for key in self.lifted if not key.builds)}),
            also=sorted(also),
            extras=self.additions.extras,
            groups=self.additions.groups,
            together=True,
        )
        return checker.resolve(request)

    def take_out(self, pin: PinInFile, finding: Finding, applies: Applies, keep_out: Sequence[str]) -> None:
        """Take out a pin that can go, so that the files resolve to the mix that passed. `keep_out` stay excluded."""
        assert finding.passing
        record = pin.record
        versions = {package.name: package.version for package in finding.passing.installed}
        if pin.by_hand:
            undo.loosen(self.edits.open(pin.path), record.package, applies, finding.tried or "")
        else:
            exact = {name: versions[name] for name in pin.packages if name in versions}
            for editor in self.editors:
                if find_pin(editor, record.package):
                    undo.take_out(editor, record.package, applies, undo.Afterwards(keep_out, exact))
        if consumer := finding.consumer:
            for editor in self.editors:
                for entry in reversed(entries_for(editor, consumer.name, applies)):
                    raise_floor(editor, entry, consumer.version)

    def _locked(self, checker: Checker) -> Mix:
        for root in *self.roots, *self.additions.files:
            for lock, _ in locks_beside(root):
                return read_side(str(lock), checker.target).mix
        return Mix(frozenset())


def mix_of(resolution: Resolution, like: Mix) -> Mix:
    """Return a resolution as a mix. `like` supplies the project itself, and the spelling of the releases it has."""
    packages = {package.key: package for package in like.packages if package.is_local}
    for package in resolution.packages.values():
        known = like.get(package.key)
        if known and (known.is_local or known.same_release(package)):
            package = known
        packages[package.key] = package
    return replace(like, packages=frozenset(packages.values()))


@dataclass(frozen=True)
class ResolvingUnpinner:
    """Takes the pin out of a copy of the files, and resolves those."""

    project: Project
    checker: Checker
    pin: PinInFile
    question: Question
    newest: str  # the version that a hand-written cap has to let in

    def without_pin(self, *, newer_consumer: bool) -> Mix | None:
        pin, applies = self.pin, self.checker.target.applies
        freed = list(pin.packages)
        if newer_consumer and self.question.consumer:
            freed.append(self.question.consumer.name)
        edits = self.project.edits.copy()
        if pin.by_hand:
            undo.loosen(edits.open(pin.path), pin.record.package, applies, self.newest)
        for editor in edits.with_includes(self.project.files):
            if not pin.by_hand and find_pin(editor, pin.record.package):
                undo.take_out(editor, pin.record.package, applies)
            if not pin.by_hand or editor is edits.open(pin.path):
                for name in freed:
                    undo.move_exact_entries(editor, name, applies, None)
        try:
            return mix_of(self.project.resolve(self.checker, edits, freed), like=self.question.control)
        except Unresolvable:
            return None
