"""Opens files, on disk or at a git revision, within the limits on their size."""

from __future__ import annotations

import codecs
import os
import posixpath
import re
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import IO

from bisect_deps.model.errors import BisectError, input_error
from bisect_deps.snapshots import packing
from bisect_deps.snapshots.document import Document
from bisect_deps.snapshots.logs.lines import BLOCK
from bisect_deps.snapshots.recognition import could_be_lock, could_be_log
from bisect_deps.snapshots.syntax import HEAD
from bisect_deps.textfile import decode, sniff_encoding, unreadable

LARGEST_LOCK = 64 << 20
LARGEST_LOG = 16 << 30
_FENCE = re.compile(r"^```\w*$", re.MULTILINE)  # of a file that was pasted from a chat or an issue
_CONTROL_CHARACTER = re.compile("[\0-\6]")


@dataclass(frozen=True)
class LongLog:
    """A file that is too long to hold in memory, and is no lock."""

    blocks: Iterator[str]


@contextmanager
def open_side(path: str) -> Iterator[Document | LongLog]:
    """Open a file that may be a lock or a log. It is read only once, since it may be a pipe."""
    with packing.open_bytes(path) as stream:
        if os.fstat(stream.fileno()).st_size > LARGEST_LOG:
            raise _too_large_for_a_log(path)
        yield load(packing.name_of(path), stream)


def open_document(path: str) -> Document:
    """Read the whole of a file that is no log."""
    try:
        with open(path, "rb") as stream:
            content = stream.read(LARGEST_LOCK + 1)
    except OSError as error:
        raise unreadable(path, error) from None
    except ValueError as error:  # the path holds a null character
        raise unreadable(path, OSError(str(error))) from None
    if len(content) > LARGEST_LOCK:
        raise _too_large_for_a_lock(path)
    return document_on_disk(path, content)


def document_on_disk(path: str, content: bytes) -> Document:
    def sibling(relative: str) -> Document:
        return open_document(os.path.normpath(os.path.join(os.path.dirname(path), relative)))

    return Document(path, _unfenced_text(content), Path(path).absolute().parent, sibling)


def open_at_revision(revision: str, path: str) -> Document:
    """Read a file from git. The files beside it come from the same revision."""
    name = f"{revision}:{path}"
    try:
        found_path, content = _git_blob(revision, path)
        base = _git_base(found_path)
    except OSError as error:
        raise input_error(name, None, f"no such file, and git cannot be run: {error.strerror}") from None

    def sibling(relative: str) -> Document:
        return open_at_revision(revision, posixpath.join(posixpath.dirname(found_path), relative))

    return Document(name, decode(content), (base / found_path).parent, sibling)


def _git_blob(revision: str, path: str) -> tuple[str, bytes]:
    """Return the spelling of the path under which git has the file, and the file's content."""
    # git counts a bare path from the repository's root; people also mean the current folder.
    for spelling in path, f"./{path}":
        shown = subprocess.run(["git", "cat-file", "blob", f"{revision}:{spelling}"], capture_output=True, check=False)
        if shown.returncode == 0:
            return spelling, shown.stdout
    cause = shown.stderr.decode(errors="replace").strip().removeprefix("fatal: ")
    raise input_error(f"{revision}:{path}", None, f"no such file, and git cannot show it: {cause}")


def _git_base(path: str) -> Path:
    """Return the folder from which git counts a path."""
    if path.startswith(("./", "../")):
        return Path.cwd()
    root = subprocess.run(["git", "rev-parse", "--show-toplevel"], capture_output=True, text=True, check=False)
    return Path(root.stdout.strip())


def load(path: str, stream: IO[bytes]) -> Document | LongLog:
    """Read a lock or the start of a log from a stream, which may be packed with gzip."""
    head = stream.read(HEAD)
    if head.startswith(packing.GZIP_START):
        stream = packing.stream_of(packing.gunzipped(chain([head], packing.blocks_of(stream)), path))
        head = stream.read(HEAD)
    if head.startswith(packing.ZIP_STARTS):
        raise input_error(
            path,
            None,
            "is a zip, which is read only from a file of its own or from `-`; save the zip as a file, and give that",
        )
    if _is_binary(head):
        raise input_error(path, 1, "unknown format: it is not text (unpack it, if it is an archive)")
    is_lock = could_be_lock(_unfenced_text(head))
    limit = LARGEST_LOCK
    if not is_lock:
        limit //= 64  # what is left are small lists, and logs
    content = head + stream.read(limit)
    if len(content) <= limit:
        return document_on_disk(path, content)
    if is_lock and not could_be_log(decode(content)):
        raise _too_large_for_a_lock(path)
    bom, encoding = sniff_encoding(head)
    return LongLog(codecs.iterdecode(_blocks(path, content[len(bom) :], stream), encoding, "replace"))


def _is_binary(head: bytes) -> bool:
    """Whether control characters are more than the odd one that a log may hold."""
    sample = decode(head)[:1000]
    return len(_CONTROL_CHARACTER.findall(sample)) > 2 + len(sample) / 100


def _unfenced_text(content: bytes) -> str:
    return _FENCE.sub("", decode(content))


def _blocks(path: str, already_read: bytes, stream: IO[bytes]) -> Iterator[bytes]:
    """Yield a whole file in blocks. They are counted, since a pipe does not tell its size."""
    for start in range(0, len(already_read), BLOCK):
        yield already_read[start : start + BLOCK]
    size = len(already_read)
    while block := stream.read(BLOCK):
        if size > LARGEST_LOG:
            raise _too_large_for_a_log(path)
        size += len(block)
        yield block


def _too_large_for_a_lock(path: str) -> BisectError:
    return input_error(path, None, f"is larger than {LARGEST_LOCK >> 20} MiB, the limit for a lockfile")


def _too_large_for_a_log(path: str) -> BisectError:
    return input_error(
        path, None, f"is larger than {LARGEST_LOG >> 30} GiB, the limit for a log; keep only its install lines"
    )
