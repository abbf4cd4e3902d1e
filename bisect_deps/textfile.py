"""Text files as people save them: any common encoding, with or without a BOM."""

from __future__ import annotations

import codecs
import os
import re
import sys
from pathlib import Path
from typing import Any

from bisect_deps.model.errors import BisectError, input_error

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

# The BOM of UTF-32-LE begins with that of UTF-16-LE, so it comes first.
_BOMS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
_SAMPLE_SIZE = 200
ANSI = re.compile(
    r"""
    \x1b (?: \[ [0-?]* [ -/]* [@-~]                # a colour, or a move of the cursor
           | [\]_] [^\x07\x1b]* (?:\x07|\x1b\\)    # a title, a link, or Buildkite's time stamp
         )
    """,
    re.VERBOSE,
)


def sniff_encoding(head: bytes) -> tuple[bytes, str]:
    """Return the BOM, which may be empty, and the encoding of a file that begins so."""
    for bom, encoding in _BOMS:
        if head.startswith(bom):
            return bom, encoding
    # In UTF-16, every other byte of ASCII text is zero.
    sample = head[:_SAMPLE_SIZE]
    many = len(sample) / 3
    if sample[1::2].count(0) > many:
        return b"", "utf-16-le"
    if sample[0::2].count(0) > many:
        return b"", "utf-16-be"
    return b"", "utf-8"


def decode(data: bytes) -> str:
    """Return clean text for a parser: no BOM, and Unix line endings."""
    bom, encoding = sniff_encoding(data)
    text = data[len(bom) :].decode(encoding, "replace")
    return re.sub(r"\r+\n?", "\n", text)


def unreadable(path: str | Path, error: OSError) -> BisectError:
    return input_error(str(path), None, f"cannot be read: {error.strerror or error}")


def read_bytes(path: str | Path) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise unreadable(path, error) from None


def read_text(path: str | Path) -> str:
    return decode(read_bytes(path))


def parse_toml(text: str, source: str) -> dict[str, Any]:
    """Parse TOML, or raise an error that names the source and the line."""
    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise input_error(source, _line_of(error, text), f"not valid TOML: {error}") from None


def _line_of(error: Exception, text: str) -> int:
    """Return the line that a TOML error names. One that names none is at the end of the text."""
    if named := re.search(r"at line (\d+)", str(error)):
        return int(named[1])
    return text.count("\n") + 1


def write_atomically(path: Path, data: bytes) -> None:
    """Write a file so that readers see the old content or the new. A link is written through."""
    try:
        if path.exists() and not path.is_file():  # a pipe or device, such as /dev/stdout
            path.write_bytes(data)
        else:
            _replace_file(path.resolve(), data)
    except OSError as error:
        raise input_error(str(path), None, f"cannot be written: {error.strerror}") from None


def _replace_file(path: Path, data: bytes) -> None:
    """Write a draft beside the file, and rename it. The file keeps its mode."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        draft.write_bytes(data)
        if path.exists():
            draft.chmod(path.stat().st_mode)
        draft.replace(path)
    except OSError:
        draft.unlink(missing_ok=True)
        raise
