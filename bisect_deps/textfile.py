"""Text files as people save them: any common encoding, with or without a BOM."""

from __future__ import annotations

import codecs
import os
import re
import sys
from pathlib import Path
from typing import Any

from bisect_deps.model.errors import BisectError, input_error

_BOMS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
ANSI = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|[\]_][^\x07\x1b]*(?:\x07|\x1b\\))")


def sniff_encoding(head: bytes) -> tuple[bytes, str]:
    """The BOM, if any, and the encoding."""
    for bom, encoding in _BOMS:
        if head.startswith(bom):
            return bom, encoding
    sample = head[:200]
    for offset, encoding in (1, "utf-16-le"), (0, "utf-16-be"):
        if sample[offset::2].count(0) > len(sample) / 3:
            return b"", encoding
    return b"", "utf-8"


def decode(data: bytes) -> str:
    """Clean text for a parser: no BOM, Unix line endings."""
    bom, encoding = sniff_encoding(data)
    return re.sub(r"\r+\n?", "\n", data[len(bom) :].decode(encoding, "replace"))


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
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib

    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        line = re.search(r"at line (\d+)", str(error))
        raise input_error(source, int(line[1]) if line else text.count("\n") + 1, f"not valid TOML: {error}") from None


def write_atomically(path: Path, data: bytes) -> None:
    """Readers see the old content or the new. A link is written through, and the file keeps its mode."""
    target = path.resolve()
    draft = target.with_name(f".{target.name}.{os.getpid()}.tmp")
    try:
        if path.exists() and not path.is_file():  # a pipe or device, such as /dev/stdout
            path.write_bytes(data)
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(data)
        if target.exists():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
    except OSError as error:
        if draft.exists():
            draft.unlink()
        raise input_error(str(path), None, f"cannot be written: {error.strerror}") from None
