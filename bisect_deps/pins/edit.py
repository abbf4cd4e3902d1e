"""Puts a pin into a file, finds it there again, and takes it out, through any editor."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from bisect_deps.model.packages import normalise
from bisect_deps.model.pins import Pin
from bisect_deps.model.results import Culprit, PinKind
from bisect_deps.pins import comment, guard
from bisect_deps.pins.comment import Record
from bisect_deps.pins.editor import Editor, Entry, split

Applies = Callable[[str | None], bool]  # whether a marker holds for the trials' Python


@dataclass(frozen=True)
class Found:
    record: Record
    position: int


def find(editor: Editor) -> list[Found]:
    lines = re.finditer(rf"(?m)^[ \t]*({comment.MARKER}[^\r\n]*)", editor.text)
    return [Found(comment.parse(line[1]), line.start()) for line in lines]


def entries_for(editor: Editor, name: str, applies: Applies, for_builds: bool = False) -> list[Entry]:
    """In the order of the file."""
    entries = sorted((entry for entry in editor.entries() if entry.name == name), key=lambda entry: entry.start)
    return [each for each in entries if each.for_builds == for_builds and applies(str(each.requirement.marker or ""))]


def put(
    editor: Editor,
    culprit: Culprit,
    wanted: Sequence[Pin],
    record: Record,
    applies: Applies,
    redact: Callable[[str], str],
) -> None:
    for_builds = culprit.pin_kind is PinKind.BUILD_CONSTRAINT
    pins = dict(split(str(pin)) for pin in wanted)

    def entries(name: str) -> list[Entry]:
        return entries_for(editor, name, applies, for_builds)

    def is_pinned(name: str) -> bool:
        return any(editor.respell(each, pins[name]) == editor.spelling(each) for each in entries(name))

    if not pins:
        while culprit.pin_kind is PinKind.REMOVE and entries(culprit.package):
            editor.remove(entries(culprit.package)[0])
        return
    if any(found.record.package == culprit.package for found in find(editor)):
        if all(map(is_pinned, pins)):
            return
        take_out(editor, culprit.package, applies)
    was, made = [], None
    for name, specifier in pins.items():
        for number in range(len(entries(name))):
            entry = entries(name)[number]
            was.append((name, redact(editor.spelling(entry))))
            editor.splice(entry.start, entry.end, editor.respell(entry, specifier))
        if not entries(name):
            comes_by_itself = name != culprit.package or culprit.bad is not None
            near = [*culprit.required_by, *pins] if comes_by_itself else []
            requirement = f"{name} {specifier}" if specifier.startswith("@") else name + specifier
            made = editor.add(requirement, near=near, for_builds=for_builds) or made
    lead = next(iter(pins))
    if not entries(lead):  # a Poetry dependency given by URL, which reads as no requirement
        return
    editor.guard(entries(lead)[0])
    position = editor.comment_position(entries(lead)[0])
    lines = comment.lines_for(culprit, replace(record, was=tuple(was), made=made))
    editor.insert_lines(position, [editor.indent_at(position) + line for line in lines])


def take_out(editor: Editor, package: str, applies: Applies, keep_out: Sequence[str] = (), tried: str = "") -> None:
    """Put back what was there before the pin. `keep_out` lists the releases that stay excluded."""
    found = next(each for each in find(editor) if each.record.package == package)
    record, start = found.record, found.position
    for opening in comment.REMOVAL, f"# {package} ":
        above = editor.line_start(start - 1) if start else 0
        start = above if start and editor.text[above:start].lstrip().startswith(opening) else start
    editor.delete_lines(start, found.position)
    for_builds = record.change == "build-dependency"
    for name in map(normalise, (package, *record.companions)):
        if tag := re.search(rf"{guard.TAG} {re.escape(name)}[ \t]*\r?$", editor.text, re.MULTILINE):
            editor.delete_lines(tag.start(), tag.start())
        before = [text for owner, text in record.was if owner == name]
        bad = keep_out if name == package else ()
        for number in reversed(range(min(len(entries_for(editor, name, applies, for_builds)), len(before) or 1))):
            entry = entries_for(editor, name, applies, for_builds)[number]
            if before or bad:
                editor.splice(entry.start, entry.end, before[number] if before else editor.respell(entry, ""))
                _exclude(editor, entries_for(editor, name, applies, for_builds)[number], bad, tried)
            else:
                editor.remove(entry)
    editor.tidy(record.made)


def _exclude(editor: Editor, entry: Entry, bad: Sequence[str], tried: str) -> None:
    specifier = entry.requirement.specifier
    exclusions = [f"!={version}" for version in bad if specifier.contains(version, prereleases=True)]
    if not exclusions or entry.requirement.url:
        return
    clauses = sorted(map(str, specifier), key=lambda clause: (clause[0] == "!", clause[0] == "<", clause))
    if any(clause.startswith("==") and "*" not in clause for clause in clauses):
        clauses, exclusions = [f"=={tried}"], []  # the line named the bad release itself
    editor.splice(entry.start, entry.end, editor.respell(entry, ",".join([*clauses, *exclusions])))


def loosen(editor: Editor, name: str, applies: Applies, allowing: str, floor: bool = False) -> None:
    """Drop the clauses of a hand-written cap that keep out this release. An exact pin moves to it."""
    for entry in reversed(entries_for(editor, name, applies)):
        clauses = list(entry.requirement.specifier)
        kept = [str(each) for each in clauses if each.contains(allowing, prereleases=True)]
        kept += [f">={each.version}" for each in clauses if each.operator == "~=" and str(each) not in kept]
        was_exact = any(each.operator == "==" and "*" not in each.version for each in clauses)
        specifier = f"=={allowing}" if was_exact else f">={allowing}" if floor else ",".join(sorted(kept, reverse=True))
        editor.splice(entry.start, entry.end, editor.respell(entry, specifier))
