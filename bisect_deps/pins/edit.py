"""Puts a culprit's limits into a file and the files that it includes, through any editor."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from packaging.specifiers import SpecifierSet

from bisect_deps.model.pins import Pin
from bisect_deps.pins import prose, specifiers
from bisect_deps.pins.comment import ADDED, UNTOUCHED
from bisect_deps.pins.earlier import clear_earlier_pin, is_already_written
from bisect_deps.pins.editor import CannotEdit, Editor, Entry, Guard, Made
from bisect_deps.pins.edits import Edits
from bisect_deps.pins.limits import Annotation, Contradiction, Limit, Manner
from bisect_deps.pins.survey import Applies, entries_for
from bisect_deps.redaction import without_login


@dataclass
class _Changes:
    """What one culprit's limits did to one file."""

    pins: list[Pin] = field(default_factory=list)
    was: list[tuple[str, str]] = field(default_factory=list)
    made: Made | None = None


def put(edits: Edits, root: Path, limits: Sequence[Limit], applies: Applies, annotation: Annotation | None) -> None:
    """Write the limits, in place of any that their culprit has. Each file that changes gets the annotation."""
    editors = edits.with_includes([root])
    if annotation:
        if is_already_written(editors, limits, annotation.record.package):
            return
        for editor in editors:
            clear_earlier_pin(editor, limits[0], annotation.record, applies)
    changes: dict[Editor, _Changes] = {}
    for limit in limits:
        home = _home_for(limit, editors[0], edits)
        if home not in editors:
            editors.append(home)
        added: set[int] = set()
        if not limit.only_if_named:
            added, made = _cover(home, limit, [editor for editor in editors if editor is not home])
            if made:
                changes.setdefault(home, _Changes()).made = made
        for editor in editors:
            own = changes.setdefault(editor, _Changes())
            _limit_entries(editor, limit, applies, own, added if editor is home else set())
    for editor, own in changes.items():
        if annotation and own.pins:
            _annotate(editor, own, annotation, for_builds=limits[0].arrival.for_builds)


def remove_entries(edits: Edits, roots: Sequence[Path], name: str) -> None:
    """Stop the files from asking for a package. Raise CannotEdit if none does, since it then comes from elsewhere."""
    editors = [editor for editor in edits.with_includes(roots) if _requests_for(editor, name)]
    if not editors:
        raise CannotEdit(f"no line of {', '.join(map(str, roots))} asks for {name}")
    for editor in editors:
        while entries := _requests_for(editor, name):
            editor.remove(entries[0])


def _requests_for(editor: Editor, name: str) -> list[Entry]:
    return [entry for entry in entries_for(editor, name) if not entry.is_constraint]


def _home_for(limit: Limit, root: Editor, edits: Edits) -> Editor:
    """Open the file in which a new entry for the limit takes effect."""
    home = edits.open(root.home_for(limit.arrival))
    feeds_metadata = home is not root and root.publishes(limit.arrival) and home.path.suffix != ".toml"
    if limit.pin.url and feeds_metadata:
        raise CannotEdit(f"{home.path} is read into published metadata, which cannot name a URL")
    return home


def _cover(home: Editor, limit: Limit, others: Sequence[Editor]) -> tuple[set[int], Made | None]:
    """Add the entries that are missing. Return their positions among the package's entries, and what was created."""
    name, for_builds = limit.pin.name, limit.arrival.for_builds

    def identities() -> list[tuple[object, ...]]:
        entries = entries_for(home, name, for_builds=for_builds)
        return [(entry.group, entry.is_constraint, home.spelling(entry), _line_of(home, entry)) for entry in entries]

    elsewhere = [entry for editor in others for entry in entries_for(editor, name, for_builds=for_builds)]
    is_held = any(not entry.requirement.marker and not entry.group for entry in elsewhere)
    before = identities()
    made = home.cover(limit.pin, limit.arrival, held_elsewhere=is_held)
    after = identities()
    added = set(range(len(after)))
    for old in before:
        # A new entry may have joined the old one's line, so an equal line is only the better match.
        alike = [index for index in sorted(added) if after[index][:-1] == old[:-1]]
        same = [index for index in alike if after[index] == old]
        added.difference_update((same or alike)[:1])
    return added, made


def _line_of(editor: Editor, entry: Entry) -> str:
    return editor.text[editor.line_start(entry.start) : editor.line_end(entry.start)]


def _limit_entries(editor: Editor, limit: Limit, applies: Applies, changes: _Changes, added: set[int]) -> None:
    """Bring each of the package's entries within the limit, and remember how they were spelled."""
    name, for_builds = limit.pin.name, limit.arrival.for_builds
    was = []
    written = []
    for index in range(len(entries_for(editor, name, for_builds=for_builds))):
        entry = entries_for(editor, name, for_builds=for_builds)[index]  # again, since each edit moves the later ones
        spelling = editor.spelling(entry)
        if index in added:
            was.append(ADDED)
            written.append(limit.pin)
        elif pin := _limit_entry(editor, entry, limit, is_tested=applies(str(entry.requirement.marker or ""))):
            was.append(spelling)
            written.append(pin)
        else:
            was.append(UNTOUCHED)
    if written:
        changes.pins += dict.fromkeys(written)
        changes.was += [(name, spelling) for spelling in was]


def _limit_entry(editor: Editor, entry: Entry, limit: Limit, *, is_tested: bool) -> Pin | None:
    """Edit one entry, and return the pin that it got. `is_tested` says that it applies to the trials' Python."""
    requirement = entry.requirement
    if limit.pin.url:
        return _rewrite_source(editor, entry, limit.pin) if is_tested else None
    if requirement.url:
        if is_tested:
            raise Contradiction(
                f"{editor.place(entry.start)} takes {entry.name} from a URL, and bisect-deps does not replace a URL "
                "with a version"
            )
        return None
    is_within = specifiers.implies(requirement.specifier, limit.pin.specifier)
    if specifiers.is_exact(requirement.specifier):
        is_there = specifiers.carries(requirement.specifier, limit.tested.specifier)
        if is_there or (is_within and not is_tested):
            return None
        editor.rewrite(entry, limit.tested)
        return limit.tested
    if limit.only_if_named or is_within:
        return None
    if limit.manner is Manner.REPLACE:
        if not is_tested:
            return None
        editor.rewrite(entry, limit.pin)
    elif limit.manner is Manner.RAISE:
        raise_floor(editor, entry, limit.tested.specifier.removeprefix("=="))
    else:
        _refuse_contradiction(editor, entry, limit)
        editor.narrow(entry, limit.pin)
    return limit.pin


def raise_floor(editor: Editor, entry: Entry, version: str) -> None:
    """Have an entry ask for at least this release. Clauses that keep it out give way."""
    specifier = entry.requirement.specifier
    if specifier.contains(version, prereleases=True) and not specifiers.is_exact(specifier):
        editor.narrow(entry, Pin(entry.name, f">={version}"))
    else:
        editor.rewrite(entry, Pin(entry.name, specifiers.allowing(specifier, version, floor=True)))


def _refuse_contradiction(editor: Editor, entry: Entry, limit: Limit) -> None:
    """Raise if the entry's own bounds keep out the tested release. An exclusion leaves room beside it."""
    version = limit.tested.specifier.removeprefix("==")
    bounds = SpecifierSet(",".join(str(clause) for clause in entry.requirement.specifier if clause.operator != "!="))
    if not bounds.contains(version, prereleases=True):
        raise Contradiction(f"{editor.place(entry.start)} asks for {entry.requirement}, which rules out {version}")


def _rewrite_source(editor: Editor, entry: Entry, pin: Pin) -> Pin | None:
    own = entry.requirement.url or ""
    if own == pin.url:
        return None
    if without_login(own) != own:
        raise Contradiction(f"{editor.place(entry.start)} has a login in its URL, which the edit would lose")
    editor.rewrite(entry, pin)
    return pin


def _annotate(editor: Editor, changes: _Changes, annotation: Annotation, *, for_builds: bool) -> None:
    """Write the guard, and the comment above the first entry that changed."""
    lead = changes.pins[0]
    editor.add_guard(Guard(lead, annotation.guard_command))
    spellings = [spelling for name, spelling in changes.was if name == lead.name]
    first = next(index for index, spelling in enumerate(spellings) if spelling != UNTOUCHED)
    entry = entries_for(editor, lead.name, for_builds=for_builds)[first]
    record = replace(
        annotation.record,
        directory=editor.way_to(Path.cwd()),
        pins=tuple(changes.pins),
        was=tuple(changes.was),
        made=changes.made,
    )
    position = editor.comment_position(entry)
    indent = editor.indent_at(position)
    editor.insert_lines(position, [indent + line for line in prose.lines_for(annotation.culprit, record)])
