"""Finds the pins in a file: ours, and caps that were written by hand."""

from __future__ import annotations

from dataclasses import dataclass

from bisect_deps.pins import edit
from bisect_deps.pins.comment import Record
from bisect_deps.pins.editor import Editor


@dataclass(frozen=True)
class FoundPin:
    file: str  # as the user gave it
    line: int
    record: Record
    by_hand: bool = False

    @property
    def packages(self) -> tuple[str, ...]:
        return self.record.package, *self.record.companions


def pins_in(file: str, editor: Editor, *, by_hand_too: bool) -> list[FoundPin]:
    pins = [FoundPin(file, editor.line_number(found.position), found.record) for found in edit.find(editor)]
    if not by_hand_too:
        return pins
    capping = {"<", "<=", "~="}
    if not pins:  # beside our own pins, these are more likely a lock's lines or what an earlier recheck left
        capping |= {"==", "!="}
    taken = {package for pin in pins for package in pin.packages}
    for entry in editor.entries():
        is_cap = any(clause.operator in capping for clause in entry.requirement.specifier)
        if is_cap and entry.name not in taken and not entry.for_builds:
            taken.add(entry.name)
            pins.append(FoundPin(file, editor.line_number(entry.start), Record(entry.name), by_hand=True))
    return pins
