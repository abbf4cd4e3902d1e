"""Reads a side that is a file, a job's log, a file at a git revision, or an environment's folder."""

from __future__ import annotations

import os
import re
from dataclasses import replace
from pathlib import Path

from bisect_deps.model.errors import BisectError
from bisect_deps.model.snapshots import Snapshot
from bisect_deps.snapshots.ci.jobs import Job
from bisect_deps.snapshots.document import Document
from bisect_deps.snapshots.environment import read_environment
from bisect_deps.snapshots.formats import ci_log
from bisect_deps.snapshots.logs.reader import read_log
from bisect_deps.snapshots.opening import LongLog, load, open_at_revision, open_side
from bisect_deps.snapshots.packing import name_of, stream_of
from bisect_deps.snapshots.recognition import could_be_log, format_of, is_docker_log
from bisect_deps.snapshots.requirement_lines import logical_lines
from bisect_deps.snapshots.target import Target

_AT_REVISION = re.compile(r"(?P<revision>[^-].*?):(?P<path>[^:]+)")  # git would take a leading `-` for an option
_CONFLICT_MARKER = re.compile(r"^(<{7}|>{7})( |$)", re.MULTILINE)
# Readers trust the shape of a lock, so this is how they fail on a damaged one.
_SIGNS_OF_DAMAGE = (KeyError, TypeError, AttributeError, ValueError, IndexError, StopIteration, RecursionError)


def read_side(side: str, target: Target) -> Snapshot:
    if os.path.isdir(side):
        return read_environment(side)
    in_git = _AT_REVISION.fullmatch(side)
    if in_git and not os.path.lexists(side):
        return _read_document(open_at_revision(in_git["revision"], in_git["path"]), target)
    with open_side(side) as opened:
        if isinstance(opened, LongLog):
            return read_log(opened.blocks, name_of(side))
        return _read_document(opened, target)


def read_job(job: Job, target: Target) -> Snapshot:
    opened = load(job.side, stream_of(job.blocks()))
    if isinstance(opened, LongLog):
        return read_log(opened.blocks, job.side)
    return _read_document(replace(opened, folder=Path.cwd()), target)


def _read_document(document: Document, target: Target) -> Snapshot:
    if is_docker_log(document.text):
        return ci_log.read(document, target)
    if not any(logical_lines(document.text)):
        raise document.error("the file is empty: it lists no packages")
    may_be_log = could_be_log(document.text)
    conflict = _CONFLICT_MARKER.search(document.text)
    if conflict and not may_be_log:
        raise document.error("it holds merge-conflict markers; resolve the merge first", near=conflict[0])
    try:
        return format_of(document).read(document, target)
    except BisectError:
        if not may_be_log:
            raise
    except _SIGNS_OF_DAMAGE as error:
        raise _damaged(document, error) from None
    return ci_log.read(document, target)  # a log whose first line happens to look like a lock's


def _damaged(document: Document, error: Exception) -> BisectError:
    cause, _, quoted = str(error).partition("\n")  # packaging quotes the text that it could not read
    if isinstance(error, KeyError):
        cause = f"it lacks {error}"
    # The lock may spell quotes in its own way, so only the text before the first one is looked for.
    near = re.split(r"[\"'\n]", quoted.strip())[0]
    return document.error(f"the lock is damaged, or of a kind that bisect-deps does not know: {cause}", near=near)
