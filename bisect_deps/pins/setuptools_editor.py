"""What setup.py and setup.cfg have in common: one list for every install, and one for each extra."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bisect_deps.index.resolving import Wanted
from bisect_deps.model.pins import Pin
from bisect_deps.pins import coverage
from bisect_deps.pins.editor import Arrival, CannotEdit, Editor, Entry, Made
from bisect_deps.pins.editors.requirements import RequirementsEditor


@dataclass(frozen=True)
class Listing:
    """The value of `install_requires`, or of one extra."""

    start: int  # of the value in the text
    is_extra: bool
    entries: Sequence[Entry] = ()
    files: Sequence[Path] = ()  # that it is read from
    is_computed: bool = False  # so that nothing can be said of it without running the file

    def all_entries(self) -> list[Entry]:
        return [*self.entries, *(entry for path in self.files for entry in entries_in(path))]


def entries_in(path: Path) -> list[Entry]:
    """Return the entries of a requirements file that metadata is read from, as it is on disk."""
    return RequirementsEditor(path).entries()


def refuse_url(place: str, pin: Pin) -> CannotEdit:
    return CannotEdit(f"{place}: a package index refuses metadata that names {pin.name} by URL")


class SetuptoolsEditor(Editor):
    @abstractmethod
    def listings(self) -> list[Listing]:
        """Return the lists as they stand, with `install_requires` first if there is one."""

    @abstractmethod
    def insert_entry(self, listing: Listing, after: Entry | None, pin: Pin, marker: str) -> None:
        """Add an entry to a list, after another or else first."""

    @classmethod
    def possible_locks(cls, path: Path) -> list[Path]:
        return [path.with_name("requirements.txt")]

    def entries(self) -> list[Entry]:
        by_position: dict[int, Entry] = {}  # two extras may share one list
        for listing in self.listings():
            for entry in listing.entries:
                by_position.setdefault(entry.start, entry)
        return [by_position[start] for start in sorted(by_position)]

    @property
    def declares_dependencies(self) -> bool:
        try:
            self.check()
        except CannotEdit:
            return False
        return any(listing.entries or listing.files for listing in self.listings())

    @property
    def builds_a_package(self) -> bool:
        return True

    def check(self) -> None:
        for listing in self.listings():
            if not listing.is_extra:
                self._check_is_literal(listing)

    def includes(self) -> list[Path]:
        return [path for listing in self.listings() for path in listing.files]

    def publishes(self, arrival: Arrival) -> bool:
        if arrival.for_builds:
            return False
        if arrival.is_missing:
            return self.declares_dependencies
        return any(coverage.brings_in(listing.all_entries(), arrival) for listing in self.listings())

    def installs(self) -> list[Wanted]:
        """Return the plain install, and then that of each extra. They are lines, so that nothing has to be built."""
        self.check()
        always = [listing for listing in self.listings() if not listing.is_extra]
        extras = [listing for listing in self.listings() if listing.is_extra]
        return [_wanted(always), *(_wanted([*always, extra]) for extra in extras)]

    def home_for(self, arrival: Arrival) -> Path:
        for listing in self.listings():
            for path in listing.files:
                if coverage.brings_in(entries_in(path), arrival) or (arrival.is_missing and not listing.is_extra):
                    return path
            if coverage.brings_in(listing.entries, arrival):
                break
        return self.path

    def cover(self, pin: Pin, arrival: Arrival, *, held_elsewhere: bool = False) -> Made | None:
        self.check()
        if arrival.for_builds:
            raise CannotEdit(f"{self.path}: it has no say in how other packages are built")
        for index in range(len(self.listings())):
            listing = self.listings()[index]  # as the edits so far have left it
            if arrival.is_missing or self._always_installs(pin.name):
                break
            self._check_is_literal(listing)
            if ways := coverage.open_ways(listing.entries, arrival):
                self._add_to(listing, pin, sorted(arrival.names), coverage.shared_marker(ways))
        has_no_known_way = arrival.is_missing or not self.publishes(arrival)
        if has_no_known_way and not self._always_installs(pin.name):
            self.add(pin, near=[], for_builds=False)
        return None

    def add(self, pin: Pin, *, near: Sequence[str], for_builds: bool) -> None:
        self.check()
        listings = self.listings()
        if not listings or listings[0].is_extra:
            raise CannotEdit(f"{self.path}: it has no install_requires to add {pin.name} to")
        if listings[0].files:
            raise CannotEdit(f"{self.place(listings[0].start)}: install_requires is read from {listings[0].files[0]}")
        self._add_to(listings[0], pin, near, "")

    def rewrite(self, entry: Entry, pin: Pin) -> None:
        if pin.url and not entry.requirement.url:
            raise refuse_url(self.place(entry.start), pin)
        super().rewrite(entry, pin)

    def _add_to(self, listing: Listing, pin: Pin, near: Sequence[str], marker: str) -> None:
        if pin.url:
            raise refuse_url(self.place(listing.start), pin)
        self.insert_entry(listing, coverage.entry_to_follow(listing.entries, pin.name, near), pin, marker)

    def _always_installs(self, name: str) -> bool:
        always = [listing for listing in self.listings() if not listing.is_extra]
        return any(coverage.always_names(listing.all_entries(), name) for listing in always)

    def _check_is_literal(self, listing: Listing) -> None:
        if listing.is_computed:
            raise CannotEdit(
                f"{self.place(listing.start)}: these requirements are computed by code, and are no plain list that can "
                "be edited"
            )


def _wanted(listings: Sequence[Listing]) -> Wanted:
    files = [str(path.absolute()) for listing in listings for path in listing.files]
    lines = [str(entry.requirement) for listing in listings for entry in listing.entries]
    return Wanted(files=tuple(files), lines=tuple(lines))
