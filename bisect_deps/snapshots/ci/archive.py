"""The zip of a run's logs, which GitHub hands out.

    0_test (3.12).txt               a job's whole log; the number is negative in some older zips
    test (3.12)/1_Set up job.txt    the same log step by step, which newer zips often lack
    test (3.12)/system.txt          how the job found a runner

In any other zip, each file counts as a job. Nothing is ever extracted to disk.
"""

from __future__ import annotations

import os
import re
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

from bisect_deps.model.errors import input_error
from bisect_deps.snapshots import packing
from bisect_deps.snapshots.ci.jobs import Job, Run

MOST_FILES = 50_000
_WHOLE_LOG = re.compile(r"(?P<legacy>-)?\d+_(?P<job>[^/]+)\.txt")
_STEP = re.compile(r"(?P<job>[^/]+)/(?P<number>\d+)_.*\.txt")
_LITTER = re.compile(r"(^|/)(__MACOSX/|\.DS_Store$)|/$")
# A job that was cancelled because another failed has errors too, but not these.
_FAILED_STEP = re.compile(rb"##\[error\](Process completed with exit code|The process .{1,200} failed with exit code)")
_LONGEST_FAILURE = 300
_ENCRYPTED = 1  # a bit of a member's flags


def split_archive(side: str) -> tuple[str, str] | None:
    """Return the path and the job's name, which may be empty, of a side such as `logs.zip#test`."""
    if side in packing.STANDARD_INPUT or os.path.lexists(side):
        cuts = [len(side)]
    else:
        cuts = [mark.start() for mark in re.finditer("#", side)]
    for cut in cuts:
        if _is_zip(side[:cut]):
            return side[:cut], side[cut + 1 :]
    return None


def run_in_archive(path: str) -> Run:
    with _opened(path) as archive:
        members = [member for member in archive.infolist() if not _LITTER.search(member.filename)]
    _check(packing.name_of(path), members)
    word = path
    if path == "-":  # `-#test` would be taken for an option
        word = "/dev/stdin"
    jobs = []
    for name, files in _logs_by_job(members).items():
        jobs.append(Job(name, f"{word}#{name}", partial(_blocks, path, files), partial(_failed, path, files)))
    return Run(packing.name_of(path), jobs)


def _is_zip(path: str) -> bool:
    if path not in packing.STANDARD_INPUT and not os.path.isfile(path):  # a look into a pipe would use it up
        return False
    with packing.open_bytes(path) as stream:
        return stream.read(4) in packing.ZIP_STARTS


@contextmanager
def _opened(path: str) -> Iterator[ZipFile]:
    try:
        with packing.open_bytes(path) as stream, ZipFile(stream) as archive:
            yield archive
    except (BadZipFile, EOFError, zlib.error, NotImplementedError, ValueError) as error:
        raise input_error(packing.name_of(path), None, f"is a damaged zip: {error}") from None


def _check(name: str, members: Sequence[ZipInfo]) -> None:
    if not members:
        raise input_error(name, None, "the zip is empty")
    if len(members) > MOST_FILES:
        raise input_error(name, None, f"holds more than {MOST_FILES} files, the limit for a zip")
    # zipfile unpacks no more than a member declares, but only with these two methods does it do so bit by bit.
    if sum(member.file_size for member in members) > packing.LARGEST_UNPACKED:
        raise packing.too_large(name)
    for member in members:
        if member.flag_bits & _ENCRYPTED or member.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
            raise input_error(name, None, f"{member.filename} is encrypted, or not packed with deflate; unpack it")


def _logs_by_job(members: Sequence[ZipInfo]) -> dict[str, list[ZipInfo]]:
    wrapper = _wrapping_folder([member.filename for member in members])
    whole: dict[str, list[ZipInfo]] = {}
    legacy: dict[str, list[ZipInfo]] = {}
    steps: dict[str, list[tuple[int, ZipInfo]]] = defaultdict(list)
    for member in members:
        path = member.filename.removeprefix(wrapper)
        if log := _WHOLE_LOG.fullmatch(path):
            if log["legacy"]:
                legacy[log["job"]] = [member]
            elif log["job"] in whole:  # two jobs of one name
                whole[path] = [member]
            else:
                whole[log["job"]] = [member]
        elif step := _STEP.fullmatch(path):
            steps[step["job"]].append((int(step["number"]), member))
    in_steps = {}
    for job, numbered in steps.items():
        in_steps[job] = [member for _, member in sorted(numbered, key=lambda pair: pair[0])]
    return {**in_steps, **legacy, **whole} or {member.filename: [member] for member in members}


def _wrapping_folder(paths: Sequence[str]) -> str:
    """Return the folder around everything, in a zip that was unpacked and packed again. A job's folder is none."""
    folder = paths[0].partition("/")[0] + "/"
    if not all(path.startswith(folder) for path in paths):
        return ""
    inside = [path.removeprefix(folder) for path in paths]
    if any("/" in path or path.startswith("0_") for path in inside):  # steps count from 1
        return folder
    return ""


def _blocks(path: str, files: Sequence[ZipInfo]) -> Iterator[bytes]:
    with _opened(path) as archive:
        for number, file in enumerate(files):
            if number:
                yield b"\n"
            with archive.open(file) as stream:
                yield from packing.blocks_of(stream)


def _failed(path: str, files: Sequence[ZipInfo]) -> bool:
    text = b""
    for block in _blocks(path, files):
        text = text[-_LONGEST_FAILURE:] + block
        if _FAILED_STEP.search(text):
            return True
    return False
