"""What a clue may look at: the evidence as a whole, and one change with its files."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from functools import cached_property

from bisect_deps.evidence.listings import Listing
from bisect_deps.evidence.names import names_in_deprecations, names_used_by
from bisect_deps.evidence.origins import origins_of
from bisect_deps.evidence.programs import modules_started_by, programs_of, programs_started_by
from bisect_deps.evidence.runs import FailedRun, RunWithFiles
from bisect_deps.model.packages import Change

_MOST_BYTES_OF_A_MODULE = 1 << 20


@dataclass(frozen=True)
class Evidence:
    """One failed run, beside the run of GOOD."""

    failed: FailedRun
    good: RunWithFiles
    canary_source: str  # the command, and the scripts that it names
    requirements_of: Callable[[str], Iterable[str]]  # the names that a package of the failed run requires

    @cached_property
    def needed_by_raisers(self) -> set[str]:
        needed: set[str] = set()
        for raiser in self.failed.raisers:
            needed.update(self.requirements_of(raiser))
        return needed

    @cached_property
    def canary_names(self) -> set[str]:
        return names_used_by(self.canary_source)

    @cached_property
    def failing_origins(self) -> set[str]:
        """Where the values come from that the last frames use, and those that the user's own frames use."""
        failed = self.failed
        frames = [frame for raised in failed.chain for frame in raised.frames]
        own = [frame for frame in frames if "-packages/" not in frame.file and not failed.is_under_stdlib(frame)]
        origins = origins_of([frame.line for frame in own], self.canary_source)
        for frame in failed.last_frames:
            if file := failed.package_file(frame):
                source = failed.listings[file.package].read(file.path, _MOST_BYTES_OF_A_MODULE) or b""
                origins |= origins_of([frame.line], source.decode(errors="replace"))
        return origins

    @cached_property
    def warned_names(self) -> set[str]:
        return names_in_deprecations(self.good.output)

    def started_programs_of(self, suspect: Suspect) -> set[str]:
        """Return the suspect's programs that the canary starts, by name or with `python -m`."""
        modules = {module for module in self._started_modules if suspect.owns_any([module])}
        return modules | (self._started_programs & suspect.programs)

    @cached_property
    def _started_programs(self) -> set[str]:
        return programs_started_by(self.canary_source)

    @cached_property
    def _started_modules(self) -> set[str]:
        return modules_started_by(self.canary_source)

    def suspect(self, change: Change) -> Suspect:
        """Return the change with its files. A build tool has none, even if a package of its name is installed."""
        package = change.either
        if package.builds:
            return Suspect(change, None, None)
        return Suspect(change, self.good.listings.get(package.name), self.failed.listings.get(package.name))


@dataclass(frozen=True)
class Suspect:
    """One change, with the package's files in the good run and in the failed one."""

    change: Change
    before: Listing | None
    after: Listing | None

    @property
    def name(self) -> str:
        return self.change.either.name

    def is_among(self, installed: Collection[str]) -> bool:
        """Tell whether it is one of these installed packages, which a build tool never is."""
        return not self.change.either.builds and self.name in installed

    def owns_any(self, names: Iterable[str]) -> bool:
        """Tell whether one of the names is a module of its own, or lies inside one, on either side."""
        modules = {module for listing in self._listings for module in listing.top_modules}
        insides = tuple(f"{module}." for module in modules)
        return any(name in modules or name.startswith(insides) for name in names)

    def ships_any(self, file_names: Collection[str]) -> bool:
        """Tell whether it has a file of one of these names, in any folder and on either side."""
        if not file_names:
            return False
        return any(path.rpartition("/")[2] in file_names for listing in self._listings for path in listing.files)

    @cached_property
    def programs(self) -> set[str]:
        """The programs that it puts on PATH, on either side."""
        return {program for listing in self._listings for program in programs_of(listing)}

    @cached_property
    def is_used_only_by_import(self) -> bool:
        """False for a package of libraries or data, and for one whose files are not known."""
        listing = self.after or self.before
        if listing is None or not listing.modules:
            return False
        # The libraries in `lib.libs/` are copies for the wheel's own modules.
        return not any(".so." in path and ".libs/" not in path for path in listing.files)

    @property
    def _listings(self) -> list[Listing]:
        return [listing for listing in (self.before, self.after) if listing]
