"""git's binary form of a patch. It copies unchanged text by position, and so never quotes it.

The delta inside it is described in git's `gitformat-pack` manual page.
"""

from __future__ import annotations

import base64
import difflib
import hashlib
import re
import string
import zlib
from collections.abc import Iterator

_NO_BLOB = "0" * 40
_ROW_LENGTHS = string.ascii_uppercase + string.ascii_lowercase  # A stands for 1 byte, and z for 52
_COPY = b"\xff"  # followed by four bytes of offset and three of length
_LONGEST_INSERT = 127
_LOW_SEVEN_BITS = 0x7F
_MORE_FOLLOWS = 0x80
_WORD_OR_SPACE = re.compile(rb"\s|\S+")


def binary_patch(old: bytes | None, new: bytes) -> str:
    """Return what follows the `diff --git` header. `old` is None for a new file."""
    if old:
        kind, payload = "delta", b"".join(_delta(old, new))
    else:
        kind, payload = "literal", new
    rows = [_encode_row(row) for row in _chunks(zlib.compress(payload), len(_ROW_LENGTHS))]
    lines = [f"index {_blob_id(old)}..{_blob_id(new)}", "GIT binary patch", f"{kind} {len(payload)}", *rows]
    return "\n".join(lines) + "\n\n"


def _blob_id(content: bytes | None) -> str:
    if content is None:
        return _NO_BLOB
    blob = b"blob %d\0%b" % (len(content), content)
    return hashlib.sha1(blob, usedforsecurity=False).hexdigest()


def _encode_row(row: bytes) -> str:
    return _ROW_LENGTHS[len(row) - 1] + base64.b85encode(row, pad=True).decode()


def _delta(old: bytes, new: bytes) -> Iterator[bytes]:
    """Yield the two sizes, and then instructions to copy from the old file or to insert."""
    yield _encode_size(len(old))
    yield _encode_size(len(new))
    old_words, new_words = _WORD_OR_SPACE.findall(old), _WORD_OR_SPACE.findall(new)
    matcher = difflib.SequenceMatcher(None, old_words, new_words)
    for action, old_start, _, new_start, new_end in matcher.get_opcodes():
        data = b"".join(new_words[new_start:new_end])
        if action == "equal":
            offset = sum(len(word) for word in old_words[:old_start])
            yield _COPY + offset.to_bytes(4, "little") + len(data).to_bytes(3, "little")
        else:
            for chunk in _chunks(data, _LONGEST_INSERT):
                yield bytes([len(chunk)]) + chunk


def _encode_size(size: int) -> bytes:
    """Encode seven bits to a byte, lowest first."""
    encoded = bytearray()
    while size > _LOW_SEVEN_BITS:
        encoded.append((size & _LOW_SEVEN_BITS) | _MORE_FOLLOWS)
        size >>= 7
    encoded.append(size)
    return bytes(encoded)


def _chunks(data: bytes, size: int) -> list[bytes]:
    return [data[start : start + size] for start in range(0, len(data), size)]
