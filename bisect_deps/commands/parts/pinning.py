"""Writes the culprits' pins into the user's files, or into a patch."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from bisect_deps.commands.parts.invocation import Invocation
from bisect_deps.model.errors import input_error
from bisect_deps.model.options import Options
from bisect_deps.model.pins import Pin
from bisect_deps.model.results import Culprit, PinKind, Result
from bisect_deps.pins import edit, files
from bisect_deps.pins.comment import Record
from bisect_deps.pins.editor import Editor
from bisect_deps.pins.patch import make_patch
from bisect_deps.snapshots.target import Target
from bisect_deps.textfile import write_atomically


@dataclass(frozen=True)
class PinnedCulprit:
    culprit: Culprit
    pins: Sequence[Pin]
    record: Record


def choose_files(options: Options, bad_side: str) -> list[Path]:
    """Return the files that pins go in. Call it before the search, so that a file that cannot take one costs no run."""
    if not (options.patch or options.apply or options.pin_in):
        return []
    paths = [Path(name) for name in options.pin_in] or [files.choose(options.requirements, bad_side)]
    for path in paths:
        if options.pin_in and not path.exists() and "constraint" not in path.name:
            raise input_error(str(path), None, "--pin-in names a file that does not exist")
        files.open_editor(path).check()
    return paths


def write_pins(
    invocation: Invocation, result: Result, culprits: Sequence[PinnedCulprit], paths: Sequence[Path], target: Target
) -> Result:
    """Return the result with its patch. With --apply, also make the edits, if the fix was verified."""
    options, announcer = invocation.options, invocation.announcer
    editors: dict[Path, Editor] = {}
    for pinned in culprits:
        for path in paths:
            if pinned.culprit.pin_kind is PinKind.BUILD_CONSTRAINT:
                path = files.for_build_constraints(path)
            editor = editors.setdefault(path.resolve(), files.open_editor(path))
            directory = os.path.relpath(os.getcwd(), path.absolute().parent)
            record = replace(pinned.record, directory=None if directory == "." else directory)
            edit.put(editor, pinned.culprit, pinned.pins, record, target.applies, invocation.redactor)
    for editor in editors.values():
        if editor.original is None and editor.text:
            option = "--build-constraints" if "build" in editor.path.name else "-c"
            announcer.note(f"{editor.path} is new; installs have to be given it: {option} {editor.path}")
    if not options.apply and not options.patch:
        announcer.note("nothing was written; --patch FILE writes the edits, and --apply makes them")
    if options.apply and not result.fix_verified:
        announcer.note("nothing was applied, since the canary was not seen to pass with these pins")
    apply = options.apply and result.fix_verified
    patch = save_edits(invocation, editors.values(), apply=apply)
    return replace(result, patch=patch, pinned_in=[str(editor.path) for editor in editors.values()], applied=apply)


def save_edits(invocation: Invocation, editors: Iterable[Editor], *, apply: bool) -> str:
    """Return the edits as a patch. With `apply`, also make them."""
    changed = [editor for editor in editors if editor.content != (editor.original or b"")]
    patch = make_patch(changed, invocation.redactor)
    for editor in changed:
        for lock, command in files.locks_beside(editor.path):
            name = os.path.relpath(lock)
            invocation.announcer.note(f"{name} is generated, and is not edited; relock it with: {command}")
        if apply:
            write_atomically(editor.path, editor.content)
    return patch
