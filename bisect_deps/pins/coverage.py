"""Whether one list of requirements lets a package in unchecked, and what to add to it where."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from bisect_deps.model.pins import Pin
from bisect_deps.pins.editor import Arrival, Entry

_FEWEST_SORTED = 3  # a shorter list is often in order by chance


def brings_in(entries: Sequence[Entry], arrival: Arrival) -> bool:
    return any(entry.name in arrival.names for entry in entries)


def always_names(entries: Sequence[Entry], name: str) -> bool:
    """Say whether the package has an entry with no marker."""
    return any(entry.name == name and not entry.requirement.marker for entry in entries)


def open_ways(entries: Sequence[Entry], arrival: Arrival) -> list[Entry]:
    """Return the entries that bring the package in where no entry of its own applies."""
    if always_names(entries, arrival.name):
        return []
    covered = {_marker(entry) for entry in entries if entry.name == arrival.name}
    return [entry for entry in entries if entry.name in arrival.brought_by and _marker(entry) not in covered]


def shared_marker(ways: Sequence[Entry]) -> str:
    """Return the marker that all of these entries have, or "". A new entry takes it, so as to install nothing new."""
    markers = {_marker(entry) for entry in ways}
    if len(markers) == 1:
        return markers.pop()
    return ""


def new_requirement(pin: Pin, marker: str, *, within: str = "") -> str:
    """Spell a new requirement. `within` is the quote that will be around it, which its marker then avoids."""
    if not marker:
        return str(pin)
    if within == '"' and "'" not in marker:
        marker = marker.replace('"', "'")
    if pin.url:
        return f"{pin} ; {marker}"
    return f"{pin}; {marker}"


def entry_to_follow(entries: Sequence[Entry], name: str, near: Collection[str]) -> Entry | None:
    """Return the entry after which a maintainer would add this package, or None to put it first.

    That is its place in a sorted list, or else after what brings it in, or else at the end.
    """
    names = [entry.name for entry in entries]
    if len(names) >= _FEWEST_SORTED and names == sorted(names):
        candidates = [entry for entry in entries if entry.name <= name]
    else:
        candidates = [entry for entry in entries if entry.name in near] or list(entries)
    if not candidates:
        return None
    return candidates[-1]


def _marker(entry: Entry) -> str:
    return str(entry.requirement.marker or "")
