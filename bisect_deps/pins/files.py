"""Which file a pin belongs in, and which editor understands it."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from bisect_deps.model.errors import input_error
from bisect_deps.pins.editor import Editor
from bisect_deps.pins.editors import all_editors
from bisect_deps.snapshots.recognition import relock_command
from bisect_deps.textfile import read_text

_LARGEST_LOCK = 64 * 1024 * 1024  # bytes; a larger side is a log, and is not worth reading for a header


def open_editor(path: Path) -> Editor:
    """Open a file, which need not exist yet. Raise BisectError for a generated lock."""
    if command := relock_command(path):
        cause = f"it is a generated lock; name its source with --pin-in, and then relock with: {command}"
        raise input_error(str(path), None, cause)
    editor_class = _editor_class(path)
    return editor_class(path)


def choose(requirements: Sequence[str], bad_side: str) -> Path:
    """Return the project's source of requirements, or else a new constraints file."""
    for path in _candidates(requirements, Path(bad_side)):
        if path.is_file() and not relock_command(path) and open_editor(path).declares_dependencies:
            return path
    return Path("constraints.txt")


def for_build_constraints(path: Path) -> Path:
    """Return the file for a build tool's pin: this one if builds obey it, or else one beside it."""
    if open_editor(path).holds_build_constraints:
        return path
    return path.with_name("build-constraints.txt")


def locks_beside(path: Path) -> Iterator[tuple[Path, str]]:
    """Yield the generated locks that this file is the source of, each with the command that relocks it."""
    for lock in _editor_class(path).possible_locks(path):
        if lock == path:
            continue
        if command := relock_command(lock):
            yield lock, command


def _editor_class(path: Path) -> type[Editor]:
    text = ""
    if path.exists():
        text = read_text(path)
    return next(editor for editor in all_editors() if editor.recognises(path, text))


def _candidates(requirements: Sequence[str], bad_side: Path) -> Iterator[Path]:
    """Yield the files that may be the project's source of requirements, likeliest first."""
    yield from map(Path, requirements)
    yield from _sources_of(bad_side)
    for pattern in _usual_places():
        yield from sorted(Path().glob(pattern))


def _sources_of(side: Path) -> Iterator[Path]:
    """Yield the files that a side may have been generated from, if it is a lock."""
    if not side.is_file() or side.stat().st_size >= _LARGEST_LOCK:
        return
    command = relock_command(side)
    if not command:
        return
    names = _sources_named_in(command) or [f"{side.stem}.in", "pyproject.toml"]
    project = Path.cwd().resolve()
    for name in names:
        for path in Path(name), side.parent / name:
            if path.resolve().is_relative_to(project):  # a lock's header must not send an edit elsewhere
                yield path


def _sources_named_in(command: str) -> list[str]:
    without_quotes = command.replace("'", " ").replace('"', " ")  # they may not balance
    return [word for word in shlex.split(without_quotes) if word.endswith((".in", ".toml"))]


def _usual_places() -> list[str]:
    turns: dict[str, int] = {}
    for editor in all_editors():
        turns.update(editor.usual_places)
    return sorted(turns, key=lambda pattern: turns[pattern])
