"""Tells what kind of file a text is."""

from __future__ import annotations

import re
from pathlib import Path

from bisect_deps.textfile import read_text

_LOCKS = (
    (r"(?m)^lock-version\s*=.*\n(.*\n)*?created-by", "the export that wrote it"),
    (r"(?m)^content-hash\s*=", "poetry lock"),
    (r"(?m)^lock_version\s*=", "pdm lock"),
    (r"(?m)^version = \d+\n(revision = \d+\n)?requires-python", "uv lock"),
    (r'"_meta"\s*:', "pipenv lock"),
)


def relock_command(path: Path) -> str | None:
    """For a generated lock, the command that generates it; for any other file, None."""
    text = read_text(path) if path.is_file() else ""
    if header := re.search(r"(?m)^#\s+((?:uv pip compile|uv export|pip-compile)\b.*)", text[:2000]):
        return " ".join("".join(each for each in header[1] if each.isprintable()).split())
    if re.search(r"(?m)^\s+# via\b|^[^#]*--hash=|^#.*(?:auto|@)generated", text) and not re.search(
        r"(?m)^\[|^#!|^FROM ", text
    ):
        return "the command that compiled it (pip-compile, or uv pip compile)"
    return next((command for pattern, command in _LOCKS if re.search(pattern, text)), None)
