"""Writes the culprits' pins into the user's files, or into a patch."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from bisect_deps.engine.bench import Bench
from bisect_deps.model.errors import input_error
from bisect_deps.model.options import DECLARATIONS
from bisect_deps.model.pins import Pin
from bisect_deps.model.readings import Threshold
from bisect_deps.model.results import Culprit, PinKind, Result
from bisect_deps.pins.comment import Record
from bisect_deps.pins.editor import Editor
from bisect_deps.redaction import without_login
from bisect_deps.snapshots.target import Target
from bisect_deps.textfile import write_atomically


def split(pin: str) -> tuple[str, str]:
    name, specifier = re.findall(r"([\w.-]+) ?(.*)", pin)[0]
    return name, specifier


def record_for(bench: Bench, culprit: Culprit, threshold: Threshold | None) -> Record:
    options = {name: value for name, value in bench.options.given().items() if DECLARATIONS[name].recorded}
    # A pin outlives this machine's paths and today's logins.
    options["python"] = bench.interpreter.markers["python_version"]
    if bench.options.gpus:
        options.setdefault("gpus_per_trial", 1)
    if "index_url" in options:
        options["index_url"] = without_login(options["index_url"])
    options["extra_index_url"] = tuple(map(without_login, bench.options.extra_index_url))
    pinned = [split(pin)[0] for pin in culprit.pin]
    return bench.redactor.everywhere(
        Record(
            culprit.package,
            culprit.first_bad or next(iter(culprit.known_bad), None),
            tuple(name for name in pinned if name != culprit.package),
            str(culprit.change),
            tuple(culprit.known_bad),
            culprit.consumer.package if culprit.consumer else None,
            culprit.consumer.version if culprit.consumer else None,
            threshold,
            options,
        )
    )


def choose_files(bench: Bench, bad_side: str) -> list[Path]:
    """Called before the search, so that a file that cannot take a pin costs no canary run."""
    options = bench.options
    if not (options.patch or options.apply or options.pin_in):
        return []
    from bisect_deps.pins import files

    paths = list(map(Path, options.pin_in)) or [files.choose(options.requirements, bad_side)]
    for path in paths:
        if options.pin_in and not path.exists() and "constraint" not in path.name:
            raise input_error(str(path), None, "--pin-in names a file that does not exist")
        editor = files.open_editor(path)
        editor.check()
    return paths


def pin(bench: Bench, result: Result, paths: list[Path], target: Target, threshold: Threshold | None) -> Result:
    from bisect_deps.pins import edit, files

    editors: dict[Path, Editor] = {}
    for culprit in result.culprits:
        for path in paths:
            path = files.for_build_constraints(path) if culprit.pin_kind is PinKind.BUILD_CONSTRAINT else path
            editor = editors.setdefault(path.resolve(), files.open_editor(path))
            directory = os.path.relpath(os.getcwd(), path.absolute().parent)
            record = replace(record_for(bench, culprit, threshold), directory=None if directory == "." else directory)
            pins = [
                Pin(name, url=rest[2:]) if rest[0] == "@" else Pin(name, rest) for name, rest in map(split, culprit.pin)
            ]
            edit.put(editor, culprit, pins, record, target.applies, bench.redactor)
    for editor in editors.values():
        if editor.original is None and editor.text:
            option = "--build-constraints" if "build" in editor.path.name else "-c"
            bench.note(f"{editor.path} is new; installs have to be given it: {option} {editor.path}")
    if not bench.options.apply and not bench.options.patch:
        bench.note("nothing was written; --patch FILE writes the edits, and --apply makes them")
    apply = bench.options.apply and result.fix_verified
    if bench.options.apply and not apply:
        bench.note("nothing was applied, since the canary was not seen to pass with these pins")
    patch = save(bench, editors.values(), apply)
    return replace(result, patch=patch, pinned_in=[str(each.path) for each in editors.values()], applied=apply)


def save(bench: Bench, editors: Iterable[Editor], apply: bool) -> str:
    """The edits as a patch; with `apply`, they are also made."""
    from bisect_deps.pins.files import locks_beside
    from bisect_deps.pins.patch import make_patch

    changed = [editor for editor in editors if editor.content != (editor.original or b"")]
    patch = make_patch(changed, bench.redactor)
    for editor in changed:
        for lock, command in locks_beside(editor.path):
            bench.note(f"{os.path.relpath(lock)} is generated, and is not edited; relock it with: {command}")
        if apply:
            write_atomically(editor.path, editor.content)
    return patch
