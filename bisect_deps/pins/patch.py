"""Edits as a diff that `git apply` accepts from the repository's root."""

from __future__ import annotations

import base64
import difflib
import hashlib
import os
import re
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from bisect_deps.pins.editor import Editor
from bisect_deps.redaction import Redactor


def repository_root(path: Path) -> Path:
    return next((folder for folder in path.resolve().parents if (folder / ".git").exists()), Path.cwd().resolve())


def make_patch(editors: Iterable[Editor], redactor: Redactor) -> str:
    return "".join(_file_patch(editor, redactor) for editor in editors if editor.content != (editor.original or b""))


def _file_patch(editor: Editor, redactor: Redactor) -> str:
    name = Path(os.path.relpath(editor.path.resolve(), repository_root(editor.path))).as_posix()
    old_name, new_name = _quoted(f"a/{name}"), _quoted(f"b/{name}")
    head = f"diff --git {old_name} {new_name}\n" + ("new file mode 100644\n" if editor.original is None else "")
    old, new = (
        re.findall(r"[^\n]*\n|[^\n]+", (each or b"").decode(errors="surrogateescape"))
        for each in (editor.original, editor.content)
    )
    tab = "\t" if " " in name else ""
    lines = difflib.unified_diff(old, new, "/dev/null" if editor.original is None else old_name + tab, new_name + tab)
    text = "".join(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines)
    # A text patch quotes the lines around each edit. Where those hold a credential, or are not text to git, copy them
    # by position instead.
    if "\0" in text or redactor(text) != text:
        return head + _binary(editor.original, editor.content)
    return head + text


def _quoted(name: str) -> str:
    if not re.search(r'["\\\x00-\x1f]', name):
        return name
    return '"' + re.sub(r'["\\\x00-\x1f]', lambda match: f"\\{ord(match[0]):03o}", name) + '"'


def _binary(old: bytes | None, new: bytes) -> str:
    def blob(data: bytes | None) -> str:
        return (
            "0" * 40
            if data is None
            else hashlib.sha1(b"blob %d\0%b" % (len(data), data), usedforsecurity=False).hexdigest()
        )

    kind, payload = ("delta", b"".join(_delta(old, new))) if old else ("literal", new)
    packed = zlib.compress(payload)
    rows = [packed[start : start + 52] for start in range(0, len(packed), 52)]
    encoded = [
        chr(len(row) + (64 if len(row) <= 26 else 70)) + base64.b85encode(row, pad=True).decode() for row in rows
    ]
    return "\n".join(
        [f"index {blob(old)}..{blob(new)}", "GIT binary patch", f"{kind} {len(payload)}", *encoded, "", ""]
    )


def _delta(old: bytes, new: bytes) -> Iterator[bytes]:
    """git's delta format: the two sizes, then instructions to copy from the old file or to insert."""
    for size in len(old), len(new):
        while size > 0x7F:
            yield bytes([size & 0x7F | 0x80])
            size >>= 7
        yield bytes([size])
    before, after = (re.findall(rb"\s|\S+", each) for each in (old, new))
    for action, start, _, first, last in difflib.SequenceMatcher(None, before, after).get_opcodes():
        data = b"".join(after[first:last])
        if action == "equal":
            yield b"\xff" + sum(map(len, before[:start])).to_bytes(4, "little") + len(data).to_bytes(3, "little")
        else:
            yield from (bytes([len(data[at : at + 127])]) + data[at : at + 127] for at in range(0, len(data), 127))
