"""Carries an edit over to a file that the user has changed since it was read."""

from __future__ import annotations

import difflib
import re
from dataclasses import dataclass

from bisect_deps.pins.edited_file import EditedFile
from bisect_deps.pins.editor import CannotEdit

_LINE = re.compile(r"[^\n]*\n")


@dataclass(frozen=True)
class _Hunk:
    """New lines in place of the original's lines from `start` up to `end`."""

    start: int
    end: int
    lines: tuple[str, ...]

    def overlaps(self, other: _Hunk) -> bool:
        return self.start < other.end and other.start < self.end


def merged_with_disk(file: EditedFile) -> EditedFile:
    """Return the file as it is on disk now, with this one's edits made to it. Nothing is written.

    Raise CannotEdit if the user has changed the same lines.
    """
    merged = EditedFile(file.path)
    if merged.original == file.original:
        return file
    if merged.original is None:
        raise CannotEdit(f"{file.path}: it was deleted during the run")
    base = EditedFile(file.path)
    base.replace_content(file.original or b"")
    lines = _lines(base)
    theirs = _hunks(lines, _lines(merged))
    ours = [hunk for hunk in _hunks(lines, _lines(file)) if hunk not in theirs]
    for hunk in ours:
        if any(hunk.overlaps(other) for other in theirs):
            raise CannotEdit(f"{file.path}:{hunk.start + 1}: the lines to edit were changed during the run")

    # Where both add lines at one place, the user's come first.
    hunks = sorted(theirs + ours, key=lambda hunk: (hunk.start, hunk.end))
    for hunk in reversed(hunks):
        lines[hunk.start : hunk.end] = hunk.lines
    text = "".join(lines)
    if _lacks_final_newline(merged):
        text = text.removesuffix("\n").removesuffix("\r")
    merged.text = text
    return merged


def _lacks_final_newline(file: EditedFile) -> bool:
    return file.text != "" and not file.text.endswith("\n")


def _lines(file: EditedFile) -> list[str]:
    """Return the lines, all with an ending, so that to append a line is not to change the one before it."""
    if _lacks_final_newline(file):
        return _LINE.findall(file.text + file.newline)
    return _LINE.findall(file.text)


def _hunks(old: list[str], new: list[str]) -> list[_Hunk]:
    hunks = []
    for action, start, end, new_start, new_end in difflib.SequenceMatcher(None, old, new, False).get_opcodes():
        if action != "equal":
            hunks.append(_Hunk(start, end, tuple(new[new_start:new_end])))
    return hunks
