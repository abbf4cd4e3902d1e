"""The pins in the user's files, and the options that each is tested with."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from bisect_deps.model.declarations import Family, Kind
from bisect_deps.model.options import DECLARATIONS
from bisect_deps.model.readings import Threshold
from bisect_deps.pins.comment import Record, redacted_options
from bisect_deps.pins.edits import Edits
from bisect_deps.pins.survey import caps_by_hand, our_pins


@dataclass(frozen=True)
class PinInFile:
    path: Path  # absolute
    file: str  # as the user gave it, or as an included file is reached from here
    line: int
    record: Record
    by_hand: bool

    @property
    def packages(self) -> tuple[str, ...]:
        return self.record.package, *self.record.companions

    @property
    def limited(self) -> tuple[str, ...]:
        """The packages that the pin's own entries limit."""
        return tuple(dict.fromkeys(limit.name for limit in self.record.pins)) or self.packages

    @property
    def place(self) -> tuple[Path, int, str]:
        return self.path.resolve(), self.line, self.record.package


@dataclass(frozen=True)
class Setting:
    """How a pin is tested. Pins with an equal setting share their runs."""

    directory: str
    options: tuple[tuple[str, Any], ...]
    threshold: Threshold | None


class CannotTest(Exception):
    """The message says why."""


def find_pins(files: Sequence[str], given: Mapping[str, Any]) -> list[PinInFile]:
    """Return the pins in these files and in those that they include. A pin that spans several is listed once."""
    names = {Path(file).absolute(): file for file in files}
    pins: dict[tuple[str, object], PinInFile] = {}
    for editor in Edits().with_includes(names):
        found = our_pins(editor)
        if has_check(given):
            found += caps_by_hand(editor)
        file = names.get(editor.path) or os.path.relpath(editor.path)
        for each in found:
            pin = PinInFile(editor.path, file, editor.line_number(each.position), each.record, each.by_hand)
            identity = editor.path if each.by_hand else each.record.first_bad
            pins.setdefault((each.record.package, identity), pin)
    return list(pins.values())


def has_check(options: Mapping[str, Any]) -> bool:
    return any(DECLARATIONS[name].family is Family.CHECK for name in options)


def setting_for(pin: PinInFile, given: Mapping[str, Any]) -> Setting:
    """Join what the pin's comment records with the options that are given now, which outrank it."""
    record = pin.record
    recorded = _not_overridden(record.options, given)
    if masked := redacted_options(replace(record, options=recorded)):
        raise CannotTest(f"the pin's {DECLARATIONS[masked[0]].flag} was recorded with a secret left out; give it again")
    if record.problem:
        raise CannotTest(record.problem)
    if not has_check(recorded) and not has_check(given):
        raise CannotTest("the pin's comment records no canary; give --canary")
    directory = os.getcwd()
    if has_check(recorded):
        directory = os.path.normpath(pin.path.parent / (record.directory or "."))
    if not os.path.isdir(directory):
        raise CannotTest(f"the canary's directory, {directory}, does not exist")
    options = {**recorded, **_with_absolute_paths(given)}
    return Setting(directory, tuple(sorted(options.items())), record.threshold)


def _not_overridden(recorded: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """Return the recorded options that are not given again, and nor is another of their family."""
    families = {DECLARATIONS[name].family for name in given} - {None}
    return {
        name: value
        for name, value in recorded.items()
        if name not in given and DECLARATIONS[name].family not in families
    }


def _with_absolute_paths(given: Mapping[str, Any]) -> dict[str, Any]:
    """Spell the options' paths so that they mean the same from the canary's directory."""

    def absolute(value: str) -> str:
        return os.path.abspath(value) if os.path.exists(value) else value

    options = dict(given)
    for name, value in given.items():
        if DECLARATIONS[name].kind is Kind.PATH:
            options[name] = tuple(map(absolute, value)) if DECLARATIONS[name].many else absolute(value)
    return options
