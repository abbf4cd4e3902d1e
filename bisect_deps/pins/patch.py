"""Edits as a diff that `git apply` accepts from the repository's root."""

from __future__ import annotations

import difflib
import os
import re
from collections.abc import Iterable
from pathlib import Path

from bisect_deps.pins.binary_patch import binary_patch
from bisect_deps.pins.edited_file import EditedFile
from bisect_deps.redaction import Redactor

_LINE = re.compile(r"[^\n]*\n|[^\n]+")  # as git sees lines: `splitlines` would also split at \r and \f
_NEEDS_ESCAPE = re.compile(r'["\\\x00-\x1f]')  # in a file's name


def make_patch(editors: Iterable[EditedFile], redactor: Redactor) -> str:
    return "".join(_file_patch(file, redactor) for file in editors if file.is_changed)


def _file_patch(file: EditedFile, redactor: Redactor) -> str:
    name = _name_in_repository(file.path)
    header = f"diff --git {_quoted(f'a/{name}')} {_quoted(f'b/{name}')}\n"
    if file.original is None:
        header += "new file mode 100644\n"
    diff = _unified_diff(file, name)
    # A text patch quotes the lines around each edit. Where those hold a credential, or are not text to git, copy them
    # by position instead.
    if "\0" in diff or redactor(diff) != diff:
        return header + binary_patch(file.original, file.content)
    return header + diff


def _name_in_repository(path: Path) -> str:
    path = path.resolve()
    return Path(os.path.relpath(path, _repository_root(path))).as_posix()


def _repository_root(path: Path) -> Path:
    """Return the root of the repository that holds this path, or else the current directory."""
    for folder in path.parents:
        if (folder / ".git").exists():
            return folder
    return Path.cwd().resolve()


def _unified_diff(file: EditedFile, name: str) -> str:
    old_label = _label("a", name)
    if file.original is None:
        old_label = "/dev/null"
    diff = []
    for line in difflib.unified_diff(_lines(file.original or b""), _lines(file.content), old_label, _label("b", name)):
        diff.append(line)
        if not line.endswith("\n"):
            diff.append("\n\\ No newline at end of file\n")
    return "".join(diff)


def _lines(content: bytes) -> list[str]:
    return _LINE.findall(content.decode(errors="surrogateescape"))


def _label(side: str, name: str) -> str:
    """Spell a name for the `---` or `+++` line, where a tab marks the end of a name that has spaces."""
    label = _quoted(f"{side}/{name}")
    if " " in name:
        return label + "\t"
    return label


def _quoted(name: str) -> str:
    """Quote a name as git does, with octal escapes, if it needs that."""
    if not _NEEDS_ESCAPE.search(name):
        return name
    escaped = _NEEDS_ESCAPE.sub(lambda character: f"\\{ord(character[0]):03o}", name)
    return f'"{escaped}"'
