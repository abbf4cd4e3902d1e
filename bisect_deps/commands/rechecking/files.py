"""Finds the files that hold our pins, where the user names none."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from bisect_deps.git import ask_git
from bisect_deps.model.errors import BisectError
from bisect_deps.pins.comment import MARKER
from bisect_deps.pins.editor import Editor
from bisect_deps.pins.editors import all_editors
from bisect_deps.pins.edits import Edits
from bisect_deps.pins.files import open_editor
from bisect_deps.pins.shell.dockerfile import is_dockerfile
from bisect_deps.pins.survey import our_pins

_MORE_USUAL_PLACES = ("*requirements*", "*constraints*", "requirements/*", "*/requirements*")
_PROSE_SUFFIXES = (".md", ".markdown", ".mdx", ".rst", ".adoc", ".html", ".patch", ".diff", ".log", ".orig", ".rej")


def files_with_pins() -> list[list[str]]:
    """Return such files in and below the current folder. Those whose canaries run in one folder make one group."""
    groups: defaultdict[str, list[str]] = defaultdict(list)
    for path in _candidates():
        if editor := _holding_pins(path):
            directory = our_pins(editor)[0].record.directory or "."
            groups[os.path.normpath(path.parent / directory)].append(str(path))
    if not groups:
        raise BisectError(
            f"no pin was found: no requirements file in {os.getcwd()} has a `{MARKER}` comment. "
            "Name the files; to test caps written by hand, add --canary CMD too."
        )
    return list(groups.values())


def _candidates() -> list[Path]:
    """Return the tracked files that mention a pin, and the usual ones: a patch may have just created one."""
    tracked = ask_git("grep", "-l", "-z", "--no-full-name", "--no-color", "-F", "-e", MARKER).split("\0")
    paths = sorted({*map(Path, filter(None, tracked)), *_usual_files()}, key=lambda path: (path.is_symlink(), path))
    by_target: dict[str, Path] = {}
    for path in paths:
        by_target.setdefault(os.path.realpath(path), path)
    return list(by_target.values())


def _usual_files() -> Iterator[Path]:
    patterns = [pattern for editor in all_editors() for pattern in editor.usual_places]
    for pattern in *patterns, *_MORE_USUAL_PLACES:
        yield from Path().glob(pattern)


def _holding_pins(path: Path) -> Editor | None:
    """Open a file, if it has pins. One that only quotes a pin's comment has none."""
    if path.suffix.lower() in _PROSE_SUFFIXES or not os.path.isfile(path):
        return None
    try:
        editor = open_editor(path)
        if our_pins(editor) and not _only_quotes_an_install(editor) and _has_entries(editor):
            return editor
    except BisectError:  # a generated lock, or no kind of file that takes a pin
        return None
    return None


def _has_entries(editor: Editor) -> bool:
    return any(each.entries() for each in Edits().with_includes([editor.path]))


def _only_quotes_an_install(editor: Editor) -> bool:
    """Any text with a `pip install` line is read as a script, which is right only for a file that the user names."""
    is_script = editor.path.suffix in (".sh", ".bash") or editor.text.startswith("#!") or is_dockerfile(editor.text)
    return editor.runs_installs and not is_script
