"""Opens a side that is a file, a file at a git revision or a folder, and picks its reader by content."""

from __future__ import annotations

import codecs
import json
import os
import posixpath
import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import BinaryIO

from bisect_deps.model.errors import BisectError, input_error
from bisect_deps.model.packages import Snapshot
from bisect_deps.snapshots import conda, pip_list, requirements
from bisect_deps.snapshots.reading import Document, Target
from bisect_deps.textfile import ANSI, decode, parse_toml, sniff_encoding, unreadable

LARGEST_LOCK = 64 << 20
LARGEST_LOG = 16 << 30
BLOCK = 1 << 16
_FENCE = re.compile(r"^```\w*$", re.MULTILINE)  # of a file that was pasted from a chat or an issue
_DOCKER_STEP = re.compile(r"^#\d+ (\d+\.\d+ |\[|DONE)", re.MULTILINE)


def read_side(side: str, target: Target) -> Snapshot:
    if os.path.isdir(side):
        from bisect_deps.snapshots import environment

        return environment.read(_document(side, b""))
    if not os.path.lexists(side) and (at_revision := re.fullmatch(r"([^-].*?):([^:]+)", side)):
        return _read_document(_from_git(at_revision[1], at_revision[2]), target)
    try:
        with open(side, "rb") as stream:
            if os.fstat(stream.fileno()).st_size > LARGEST_LOG:
                raise input_error(side, None, f"is larger than {LARGEST_LOG >> 30} GiB, the limit for a log")
            head = stream.read(BLOCK)
            bom, encoding = sniff_encoding(head)
            if len(re.findall("[\0-\6]", sample := decode(head)[:1000])) > 2 + len(sample) / 100:
                raise input_error(side, 1, "unknown format: it is not text (unpack it, if it is an archive)")
            could_be_lock = _is_lock(_FENCE.sub("", decode(head)))
            limit = LARGEST_LOCK if could_be_lock else LARGEST_LOCK // 64  # what is left are small lists, and logs
            head += stream.read(limit)
            if len(head) <= limit:
                return _read_document(_document(side, head), target)
            if could_be_lock:
                raise input_error(side, None, f"is larger than {LARGEST_LOCK >> 20} MiB, the limit for a lockfile")
            return _read_log(codecs.iterdecode(_blocks(side, head[len(bom) :], stream), encoding, "replace"), side)
    except OSError as error:
        raise unreadable(side, error) from None


def _blocks(name: str, head: bytes, stream: BinaryIO) -> Iterator[bytes]:
    first = (head[start : start + BLOCK] for start in range(0, len(head), BLOCK))
    for count, block in enumerate(chain(first, iter(lambda: stream.read(BLOCK), b""))):
        if count * BLOCK > LARGEST_LOG:
            raise input_error(name, None, f"is larger than {LARGEST_LOG >> 30} GiB, the limit for a log")
        yield block


def open_document(path: str) -> Document:
    try:
        with open(path, "rb") as stream:
            content = stream.read(LARGEST_LOCK + 1)
    except (OSError, ValueError) as error:
        raise unreadable(path, error if isinstance(error, OSError) else OSError(str(error))) from None
    if len(content) > LARGEST_LOCK:
        raise input_error(path, None, f"is larger than {LARGEST_LOCK >> 20} MiB, the limit for a lockfile")
    return _document(path, content)


def _document(name: str, data: bytes) -> Document:
    def sibling(relative: str) -> Document:
        return open_document(os.path.normpath(os.path.join(os.path.dirname(name), relative)))

    return Document(name, _FENCE.sub("", decode(data)), Path(name).absolute().parent, sibling)


def _from_git(revision: str, path: str) -> Document:
    import subprocess

    name = f"{revision}:{path}"
    try:
        # git counts a bare path from the repository's root; people also mean the current directory.
        for spelling in name, f"{revision}:./{path}":
            shown = subprocess.run(["git", "cat-file", "blob", spelling], capture_output=True, check=False)
            if shown.returncode == 0:
                break
        else:
            cause = shown.stderr.decode(errors="replace").strip().removeprefix("fatal: ")
            raise input_error(name, None, f"no such file, and git cannot show it: {cause}")
        root = subprocess.run(["git", "rev-parse", "--show-toplevel"], capture_output=True, text=True, check=False)
    except OSError as error:
        raise input_error(name, None, f"no such file, and git cannot be run: {error.strerror}") from None
    inside = spelling.removeprefix(f"{revision}:")
    base = Path.cwd() if inside.startswith(("./", "../")) else Path(root.stdout.strip())

    def sibling(relative: str) -> Document:
        return _from_git(revision, posixpath.join(posixpath.dirname(inside), relative))

    return Document(name, decode(shown.stdout), (base / inside).parent, sibling)


def _is_toml(text: str) -> bool:
    first = next((line for _, line in requirements.logical_lines(text[:BLOCK])), "")
    return bool(re.fullmatch(r"\[\[?[\w.-]+\]\]?|[\w-]+\s*=\s*(\d+|[\"'\[].*)", first))


def _is_lock(text: str) -> bool:
    if _DOCKER_STEP.search(text):
        return False
    return _is_toml(text) or text.lstrip().startswith(("{", "[{", "[\n")) or requirements.looks_like(text)


def _read_log(blocks: Iterator[str], name: str) -> Snapshot:
    from bisect_deps.snapshots import ci_log

    return ci_log.read(blocks, name)


def _read_document(document: Document, target: Target) -> Snapshot:
    text = document.text
    blocks = (text[start : start + BLOCK] for start in range(0, len(text), BLOCK))
    if _DOCKER_STEP.search(text[:BLOCK]):  # to any other reader, these lines are comments
        return _read_log(blocks, document.name)
    if not any(requirements.logical_lines(text)):
        raise document.error("the file is empty: it lists no packages")
    has_install_lines = re.search(r"Successfully installed |Requirement already satisfied| \+ [\w.-]+==", document.text)
    if not has_install_lines and (conflict := re.search(r"^(<{7}|>{7})( |$)", document.text, re.MULTILINE)):
        raise document.error("it holds merge-conflict markers; resolve the merge first", near=conflict[0])
    try:
        snapshot = _read_lock(document, target)
    except BisectError:
        if not has_install_lines:
            raise
        snapshot = None  # a log whose first line happens to look like a lock's
    except (KeyError, TypeError, AttributeError, ValueError, IndexError, StopIteration, RecursionError) as error:
        cause, _, quoted = str(error).partition("\n")  # packaging quotes the text that it could not read
        cause = f"it lacks {error}" if isinstance(error, KeyError) else cause
        near = re.split(r"[\"'\n]", quoted.strip())[0]
        raise document.error(f"the lock is damaged, or of a kind that we do not know: {cause}", near=near) from None
    return snapshot or _read_log(blocks, document.name)


def _read_lock(document: Document, target: Target) -> Snapshot | None:
    text = document.text
    if _is_toml(text):
        return _read_toml(document, target)
    plain = ANSI.sub("", text) if len(text) < 1_000_000 else text
    unnoticed = "\n".join(
        "" if requirements.NOTICE.match(line) else line for line in plain[:LARGEST_LOCK].split("\n", 10_000)
    )
    if re.match(r"\s*(\{\s*[\"}]|\[\s*[{\]])", unnoticed):
        return _read_json(unnoticed, document, target)
    document = Document(document.name, plain, document.folder, document.sibling)
    if conda.looks_like(text[:BLOCK]) and re.match(r"(#.*\n|---\n|\s*\n)*\w+:", text[:BLOCK]):
        return conda.read(document, target)
    if pip_list.looks_like(plain):
        return pip_list.read_columns(document)
    return requirements.read(document, target) if requirements.looks_like(plain) else None


def _read_json(text: str, document: Document, target: Target) -> Snapshot:
    from bisect_deps.snapshots import pipfile_lock

    try:
        data = json.loads(text)
    except json.JSONDecodeError as error:
        raise document.error(f"not valid JSON: {error.msg}", error.lineno) from None
    if isinstance(data, list):
        return pip_list.read_json(data, document)
    if "_meta" in data:
        return pipfile_lock.read(data, document, target)
    raise document.error("unknown format: this JSON is neither a Pipfile.lock nor the output of `pip list`")


def _read_toml(document: Document, target: Target) -> Snapshot:
    from bisect_deps.snapshots import pdm_lock, poetry_lock, pylock, uv_lock

    data = parse_toml(document.text, document.name)
    metadata = data.get("metadata", {})
    if "lock-version" in data:
        return pylock.read(data, document, target)
    if "lock_version" in metadata:
        return pdm_lock.read(data, document, target)
    if "content-hash" in metadata or "lock-version" in metadata:
        return poetry_lock.read(data, document, target)
    if "version" in data and ("package" in data or "requires-python" in data):
        return uv_lock.read(data, document, target)
    hint = f"; for a project file, give two dates and -r {document.name}" if data.keys() & {"project", "tool"} else ""
    raise document.error(f"unknown format: this TOML is not a lock of uv, Poetry or PDM, or a pylock.toml{hint}")
