"""Lets a later release stand in for a package whose releases of that time are gone from the index."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from bisect_deps.index.releases import Releases
from bisect_deps.index.resolving import Unresolvable
from bisect_deps.model.packages import Indexes, Package
from bisect_deps.sides.kinds import is_revision
from bisect_deps.sides.revisions import date_of, revision_of
from bisect_deps.snapshots.instants import is_instant, parse_instant

Cutoffs = Mapping[str, datetime]  # by name: the packages that are resolved as of a later instant than their side
_AFTER_UPLOAD = timedelta(seconds=1)


@dataclass
class LaterReleases:
    """A package that came out between the sides may simply not have existed for GOOD, so only --hold excuses that."""

    releases: Releases
    held: frozenset[str]
    now: Callable[[], datetime]
    sides: Sequence[str]  # the user's words for them
    _cutoffs: Cutoffs = field(default_factory=dict)

    def resolve(self, compile_with: Callable[[Cutoffs], str], instant: datetime | None, indexes: Indexes) -> str:
        """Return a lock, and move the cutoffs of as few packages as that takes."""
        if not instant:
            return compile_with({})
        cutoffs = {name: cutoff for name, cutoff in self._cutoffs.items() if cutoff > instant}
        while True:
            try:
                lock = compile_with(cutoffs)
            except Unresolvable as error:
                later = {}
                for name in error.too_new:
                    tried = cutoffs.get(name, instant)
                    if untried := [each for each in self._cutoffs_for(Package(name, indexes=indexes)) if each > tried]:
                        later[name] = min(untried)
                if not later:
                    raise self._with_advice(error, cutoffs) from None
                cutoffs.update(later)
            else:
                self._cutoffs = {**self._cutoffs, **cutoffs}
                return lock

    def instant_for(self, name: str, instant: datetime) -> datetime:
        """Return the instant as of which a package was resolved, on a side of this instant."""
        return max(instant, self._cutoffs.get(name, instant))

    def notes_on(self, packages: Sequence[Package]) -> list[str]:
        """Name the stand-ins among a side's packages. A held package has a note of its own."""
        return [
            f"the index has no release of {package.name} as old as either side, so {package.requirement} stands in"
            for package in packages
            if package.name in self._cutoffs and package.name not in self.held
        ]

    def _cutoffs_for(self, package: Package) -> list[datetime]:
        """Return the instants to try: that of the oldest release, and later ones in case it does not fit."""
        uploads = []
        for files in self.releases.files(package).values():
            if times := [file.uploaded for file in files if file.uploaded and not file.yanked]:
                uploads.append(times)
        if not uploads:
            return []
        oldest = min(uploads, key=min)
        last = self._last_instant()
        is_after_both_sides = last is not None and min(oldest) >= last
        if not is_after_both_sides and package.name not in self.held:
            return []
        return list(filter(None, [max(oldest) + _AFTER_UPLOAD, last, self.now()]))

    def _last_instant(self) -> datetime | None:
        """Return the later side's instant, if both sides are dated."""
        instants = []
        for side in self.sides:
            if is_revision(side) and (revision := revision_of(side)):
                instants.append(date_of(revision.commit))
            elif is_instant(side):
                instants.append(parse_instant(side, self.now()))
            else:
                return None
        return max(instants, default=None)

    def _with_advice(self, error: Unresolvable, cutoffs: Cutoffs) -> Unresolvable:
        names = ",".join(name for name in error.too_new if name not in cutoffs)
        if not names:
            return error
        return Unresolvable(
            f"{error}\nGive a later date, or search with `--hold {names}`, which gives both sides one later release."
        )
