"""Puts a pin into a file, finds it there again, and takes it out, through any editor."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from bisect_deps.model.packages import ChangeKind, normalise
from bisect_deps.model.pins import Pin
from bisect_deps.model.results import Culprit, PinKind
from bisect_deps.pins import comment, prose, specifiers
from bisect_deps.pins.comment import Record
from bisect_deps.pins.editor import Editor, Entry, Guard

Applies = Callable[[str | None], bool]  # whether a marker holds for the trials' Python

_RECORD_LINE = re.compile(rf"^[ \t]*(?P<comment>{comment.MARKER}[^\r\n]*)", re.MULTILINE)


@dataclass(frozen=True)
class Found:
    """One of our pins in a file."""

    record: Record
    position: int  # of the line that holds the record


def find(editor: Editor) -> list[Found]:
    return [Found(comment.parse(line["comment"]), line.start()) for line in _RECORD_LINE.finditer(editor.text)]


def entries_for(editor: Editor, name: str, applies: Applies, for_builds: bool = False) -> list[Entry]:
    """Return the entries for this package whose markers hold, in the order of the file."""
    named = [entry for entry in editor.entries() if entry.name == name and entry.for_builds == for_builds]
    applying = [entry for entry in named if applies(str(entry.requirement.marker or ""))]
    return sorted(applying, key=lambda entry: entry.start)


@dataclass(frozen=True)
class _Scope:
    """The entries that one pin may touch. Every edit moves them, so they are looked up again after each."""

    editor: Editor
    applies: Applies
    for_builds: bool

    def entries(self, name: str) -> list[Entry]:
        return entries_for(self.editor, name, self.applies, self.for_builds)

    def holds(self, pin: Pin) -> bool:
        """Say whether an entry is already spelled as this pin would spell it."""
        editor = self.editor
        return any(editor.respell(entry, pin) == editor.spelling(entry) for entry in self.entries(pin.name))


def put(
    editor: Editor,
    culprit: Culprit,
    wanted: Sequence[Pin],
    record: Record,
    applies: Applies,
    redact: Callable[[str], str],
) -> None:
    """Write a culprit's pins, in place of any that it has. The first of them gets the comment and the guard."""
    scope = _Scope(editor, applies, for_builds=culprit.pin_kind is PinKind.BUILD_CONSTRAINT)
    if not wanted:
        if culprit.pin_kind is PinKind.REMOVE:
            _remove_all(scope, culprit.package)
        return
    if _find_pin(editor, culprit.package):
        if all(scope.holds(pin) for pin in wanted):
            return
        take_out(editor, culprit.package, applies)

    was = []
    made = None
    for pin in wanted:
        for spelling in _rewrite_all(scope, pin):
            was.append((pin.name, redact(spelling)))
        if not scope.entries(pin.name):
            near = _what_brings_in(pin, culprit, wanted)
            made = editor.add(pin, near=near, for_builds=scope.for_builds) or made
    _annotate(scope, wanted[0].name, prose.lines_for(culprit, replace(record, was=tuple(was), made=made)))


def _find_pin(editor: Editor, package: str) -> Found | None:
    for found in find(editor):
        if found.record.package == package:
            return found
    return None


def _remove_all(scope: _Scope, name: str) -> None:
    while entries := scope.entries(name):
        scope.editor.remove(entries[0])


def _rewrite_all(scope: _Scope, pin: Pin) -> list[str]:
    """Rewrite each entry for the pin's package, and return how they were spelled."""
    spellings = []
    for index in range(len(scope.entries(pin.name))):
        entry = scope.entries(pin.name)[index]
        spellings.append(scope.editor.spelling(entry))
        scope.editor.rewrite(entry, pin)
    return spellings


def _what_brings_in(pin: Pin, culprit: Culprit, wanted: Sequence[Pin]) -> list[str]:
    """Name the packages that may bring in the pinned one. Nothing brings in a culprit that BAD lacks."""
    if pin.name == culprit.package and culprit.bad is None:
        return []
    return [*culprit.required_by, *(each.name for each in wanted)]


def _annotate(scope: _Scope, name: str, comment_lines: Sequence[str]) -> None:
    """Give the package's first entry its guard and its comment."""
    editor = scope.editor
    if not scope.entries(name):  # a Poetry dependency given by URL, which reads as no requirement
        return
    editor.add_guard(Guard(Pin(name)))
    position = editor.comment_position(scope.entries(name)[0])
    indent = editor.indent_at(position)
    editor.insert_lines(position, [indent + line for line in comment_lines])


def take_out(editor: Editor, package: str, applies: Applies, keep_out: Sequence[str] = (), tried: str = "") -> None:
    """Put back what was there before the package's pin.

    `keep_out` lists the releases that stay excluded. A line that names exactly one of those moves to `tried`.
    """
    found = _find_pin(editor, package)
    assert found
    record = found.record
    scope = _Scope(editor, applies, for_builds=record.change == ChangeKind.BUILD_DEPENDENCY)
    _delete_comment(editor, found)
    for name in map(normalise, (package, *record.companions)):
        editor.remove_guard(name)
        spellings = [spelling for owner, spelling in record.was if owner == name]
        excluded = keep_out if name == package else ()
        if spellings:
            _restore(scope, name, spellings, excluded, tried)
        else:
            _undo_add(scope, name, excluded, tried)
    editor.tidy(record.made)


def _delete_comment(editor: Editor, found: Found) -> None:
    """Delete the record's line, and those of the two lines above it that still read as ours."""
    start = found.position
    for opening in prose.REMOVAL, f"# {found.record.package} ":
        if start == 0:
            break
        line_above = editor.line_start(start - 1)
        if editor.text[line_above:start].lstrip().startswith(opening):
            start = line_above
    editor.delete_lines(start, found.position)


def _restore(scope: _Scope, name: str, spellings: Sequence[str], excluded: Sequence[str], tried: str) -> None:
    """Spell the entries that the pin rewrote as they were. The user may have removed or added some since."""
    count = min(len(scope.entries(name)), len(spellings))
    for index in reversed(range(count)):
        entry = scope.entries(name)[index]
        scope.editor.splice(entry.start, entry.end, spellings[index])
        _exclude(scope.editor, scope.entries(name)[index], excluded, tried)


def _undo_add(scope: _Scope, name: str, excluded: Sequence[str], tried: str) -> None:
    """Remove the entry that the pin added, unless it is still needed to exclude releases."""
    entries = scope.entries(name)
    if not entries:
        return
    if excluded:
        scope.editor.rewrite(entries[0], Pin(name))
        _exclude(scope.editor, scope.entries(name)[0], excluded, tried)
    else:
        scope.editor.remove(entries[0])


def _exclude(editor: Editor, entry: Entry, versions: Sequence[str], tried: str) -> None:
    specifier = entry.requirement.specifier
    let_in = [version for version in versions if specifier.contains(version, prereleases=True)]
    if let_in and not entry.requirement.url:
        editor.rewrite(entry, Pin(entry.name, specifiers.excluding(specifier, let_in, instead=tried)))


def loosen(editor: Editor, name: str, applies: Applies, allowing: str, *, floor: bool = False) -> None:
    """Change the package's hand-written entries so that they allow this release. With `floor`, nothing older."""
    for entry in reversed(entries_for(editor, name, applies)):  # from the end, so that no edit moves the next entry
        specifier = specifiers.allowing(entry.requirement.specifier, allowing, floor=floor)
        editor.rewrite(entry, Pin(name, specifier))
