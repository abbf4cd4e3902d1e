"""Takes a pin out of a file again, and loosens caps that were written by hand."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from packaging.specifiers import SpecifierSet

from bisect_deps.model.packages import normalise
from bisect_deps.model.pins import Pin
from bisect_deps.pins import prose, specifiers
from bisect_deps.pins.comment import ADDED, UNTOUCHED, Record
from bisect_deps.pins.editor import Editor, Entry
from bisect_deps.pins.survey import Applies, Found, entries_for, find_pin

_LINES_OF_PROSE = 2


@dataclass(frozen=True)
class Afterwards:
    """What the entries say once the pin is out, beyond what they said before it."""

    keep_out: Sequence[str] = ()  # the culprit's releases that stay excluded
    exact: Mapping[str, str] = field(default_factory=dict)  # where each entry that pins exactly moves to


def take_out(editor: Editor, package: str, applies: Applies, afterwards: Afterwards | None = None) -> None:
    """Put back what was there before the package's pin. What the user has changed in its entries since stays."""
    found = find_pin(editor, package)
    assert found
    record = found.record
    afterwards = afterwards or Afterwards()
    _delete_comment(editor, found)
    for name in dict.fromkeys(map(normalise, [package, *record.companions, *(pin.name for pin in record.pins)])):
        editor.remove_guard(name)
        keep_out = afterwards.keep_out if name == package else ()
        spellings = _spellings_before(editor, record, name, applies)
        for index in reversed(range(len(spellings))):  # from the end, so that a removal moves no later entry
            if spellings[index] == UNTOUCHED:
                continue
            position = _Position(name, index)
            _undo_entry(editor, record, position, spellings[index], keep_out)
            if spellings[index] != ADDED and name in afterwards.exact:
                # Whatever its marker, it must not go back to pinning the bad release.
                _move_if_exact(editor, position.entry(editor, record), afterwards.exact[name])
        if name in afterwards.exact:
            move_exact_entries(editor, name, applies, afterwards.exact[name])
    editor.tidy(record.made)


def take_out_comment_and_guard(editor: Editor, package: str) -> None:
    """Leave the pin's limits in the file, as if the user had written them."""
    found = find_pin(editor, package)
    assert found
    _delete_comment(editor, found)
    editor.remove_guard(package)


@dataclass(frozen=True)
class _Position:
    """One of a package's entries. Its span moves with each edit, so it is looked up again each time."""

    name: str
    index: int

    def entry(self, editor: Editor, record: Record) -> Entry:
        return entries_for(editor, self.name, for_builds=record.for_builds)[self.index]


def _delete_comment(editor: Editor, found: Found) -> None:
    """Delete the record's line, and those of the lines above it that still read as ours."""
    start = found.position
    for _ in range(_LINES_OF_PROSE):
        above = editor.line_start(start - 1)
        if start == 0 or not prose.is_prose_about(editor.text[above:start], found.record.package):
            break
        start = above
    editor.delete_lines(start, found.position)


def _spellings_before(editor: Editor, record: Record, name: str, applies: Applies) -> list[str]:
    """Return how each of the package's entries was spelled before the pin, or ADDED or UNTOUCHED."""
    entries = entries_for(editor, name, for_builds=record.for_builds)
    recorded = [spelling for owner, spelling in record.was if owner == name]
    if record.pins and len(recorded) == len(entries):
        return recorded
    if record.pins:  # the user has added or removed entries, so go by which of them still carry a limit
        ours = [entry for entry in entries if _limit_carried(entry, record)]
        recorded = [spelling for spelling in recorded if spelling != UNTOUCHED]
    else:  # such a record rewrote each entry that applies, or added one
        ours = [entry for entry in entries if applies(str(entry.requirement.marker or ""))]
        recorded = recorded or [ADDED]
    by_start = dict(zip([entry.start for entry in ours], recorded, strict=False))
    return [by_start.get(entry.start, UNTOUCHED) for entry in entries]


def _limit_carried(entry: Entry, record: Record) -> Pin | None:
    for pin in record.pins:
        if pin.name == entry.name and specifiers.carries(entry.requirement.specifier, pin.specifier):
            return pin
    return None


def _undo_entry(editor: Editor, record: Record, position: _Position, before: str, keep_out: Sequence[str]) -> None:
    entry = position.entry(editor, record)
    pinned, spelling = entry.requirement.specifier, editor.spelling(entry)
    limit = _limit_carried(entry, record)
    is_range = limit is not None and bool(limit.specifier) and not specifiers.is_exact(pinned)
    rest = ""  # the clauses that are not ours
    if limit and is_range:
        rest = specifiers.without(pinned, limit.specifier)
    if before == ADDED:
        if not rest and not keep_out:
            editor.remove(entry)
            return
        editor.rewrite(entry, Pin(entry.name, rest))
    else:
        editor.splice(entry.start, entry.end, before)
        restored = position.entry(editor, record)
        if limit and is_range and not _leads_to(restored, limit, entry):
            editor.splice(restored.start, restored.end, spelling)
            editor.rewrite(position.entry(editor, record), Pin(entry.name, rest))
    _exclude(editor, position.entry(editor, record), keep_out)


def _leads_to(before: Entry, limit: Pin, now: Entry) -> bool:
    """Whether the limit alone explains how the entry has changed. If not, the user has edited it since."""
    old, new = before.requirement, now.requirement
    expected = SpecifierSet(specifiers.narrowed(str(old.specifier), limit.specifier))
    return expected == new.specifier and old.extras == new.extras and old.marker == new.marker


def _exclude(editor: Editor, entry: Entry, versions: Sequence[str]) -> None:
    specifier = entry.requirement.specifier
    let_in = [version for version in versions if specifier.contains(version, prereleases=True)]
    if let_in and not entry.requirement.url and not specifiers.is_exact(specifier):
        editor.narrow(entry, Pin(entry.name, ",".join(f"!={version}" for version in let_in)))


def move_exact_entries(editor: Editor, name: str, applies: Applies, version: str | None) -> None:
    """Move the entries that pin this package exactly to another release, or with None to any release."""
    for entry in reversed(entries_for(editor, name, applies)):
        _move_if_exact(editor, entry, version)


def _move_if_exact(editor: Editor, entry: Entry, version: str | None) -> None:
    specifier = entry.requirement.specifier
    if not specifiers.is_exact(specifier):
        return
    if not version:
        editor.rewrite(entry, Pin(entry.name))
    elif not specifier.contains(version, prereleases=True):
        editor.rewrite(entry, Pin(entry.name, f"=={version}"))


def loosen(editor: Editor, name: str, applies: Applies, allowing: str) -> None:
    """Drop the clauses that keep this release out of the package's entries. An exact pin moves to it."""
    for entry in reversed(entries_for(editor, name, applies)):  # from the end, so that no edit moves the next entry
        specifier = entry.requirement.specifier
        if not specifier.contains(allowing, prereleases=True):
            editor.rewrite(entry, Pin(name, specifiers.allowing(specifier, allowing, floor=False)))
