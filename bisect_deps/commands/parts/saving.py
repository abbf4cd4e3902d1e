"""Turns edits into a patch, and makes them when asked to."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from bisect_deps.commands.parts.invocation import Invocation
from bisect_deps.model.errors import BisectError
from bisect_deps.pins.edited_file import EditedFile
from bisect_deps.pins.editor import CannotEdit
from bisect_deps.pins.edits import Edits
from bisect_deps.pins.files import locks_made_stale
from bisect_deps.pins.merging import merged_with_disk
from bisect_deps.pins.patch import make_patch
from bisect_deps.textfile import write_atomically


@dataclass(frozen=True)
class Saved:
    patch: str
    applied: bool


def save_edits(invocation: Invocation, edits: Edits, locks: Mapping[Path, bytes]) -> Saved:
    """Return the patch, and with --apply make the edits. `locks` are part of them only with --relock."""
    options, announcer = invocation.options, invocation.announcer
    files: list[EditedFile] = list(edits.changed)
    relocked = {path.resolve(): content for path, content in locks.items()} if options.relock and files else {}
    for path, content in relocked.items():
        lock = EditedFile(path)
        lock.replace_content(content)
        files.append(lock)
        if lock.is_changed:
            announcer.note(f"{os.path.relpath(path)} was regenerated, and is part of the edit")
    for path, command in locks_made_stale(editor.path for editor in edits.changed).items():
        if path.resolve() not in relocked:
            announcer.note(_about_stale_lock(path, command, was_asked=options.relock))
    try:
        files = [merged_with_disk(file) for file in files]
    except CannotEdit as error:
        announcer.warning(f"nothing was applied, and the patch is for the file as it was: {error}")
        return Saved(make_patch(files, invocation.redactor), applied=False)
    return _save(invocation, files)


def save_as_tested(invocation: Invocation, edits: Edits, locks: Sequence[EditedFile]) -> Saved:
    """Save edits with their new locks. Nothing is merged with the user's later changes: that lock was never tested."""
    announcer = invocation.announcer
    for path, command in locks_made_stale(editor.path for editor in edits.changed).items():
        if all(path.resolve() != lock.path.resolve() for lock in locks):
            announcer.note(f"{os.path.relpath(path)} was not part of the upgrade; relock it with: {command}")
    files = [*edits.changed, *locks]
    for file in files:
        if EditedFile(file.path).original != file.original:
            name = os.path.relpath(file.path)
            announcer.warning(f"nothing was applied, and the patch is for the files as they were: {name} has changed")
            return Saved(make_patch(files, invocation.redactor), applied=False)
    return _save(invocation, files)


def _save(invocation: Invocation, files: Sequence[EditedFile]) -> Saved:
    patch = make_patch(files, invocation.redactor)
    if not invocation.options.apply:
        return Saved(patch, applied=False)
    try:
        with ExitStack() as journals:
            for journal in invocation.journals:
                journals.enter_context(journal.applying_edits())
            _write_all_or_none(files)
    except BisectError as error:
        raise BisectError(f"nothing was applied: {error}\nThe runs are kept for the same command.") from error
    return Saved(patch, applied=True)


def _write_all_or_none(files: Sequence[EditedFile]) -> None:
    """Write the files. If one cannot be written, put the earlier ones back: half an edit was never checked."""
    with ExitStack() as rollback:
        for file in files:
            if file.is_changed:
                write_atomically(file.path, file.content)
                rollback.callback(_restore, file)
        rollback.pop_all()


def _restore(file: EditedFile) -> None:
    if file.original is None:
        file.path.unlink()
    else:
        write_atomically(file.path, file.original)


def _about_stale_lock(lock: Path, command: str, *, was_asked: bool) -> str:
    name = os.path.relpath(lock)
    if was_asked:
        return f"{name} could not be regenerated here; relock it with: {command}"
    return f"{name} is generated, and only --relock edits it; relock it with: {command}"
