"""Finds the locks that are generated from the user's files, each with its tool."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from bisect_deps.pins.checking.plan import indexes_named_in
from bisect_deps.pins.checking.project import Project
from bisect_deps.pins.checking.tools.compiled import CompiledLock, PipToolsCompiled, UvCompiled
from bisect_deps.pins.checking.tools.header import UV, read_header
from bisect_deps.pins.checking.tools.interface import Locker, Workshop
from bisect_deps.pins.checking.tools.pdm import PdmLock
from bisect_deps.pins.checking.tools.poetry import PoetryLock
from bisect_deps.pins.checking.tools.uv_lock import UvLock
from bisect_deps.snapshots.requirement_lines import logical_lines
from bisect_deps.snapshots.target import Target
from bisect_deps.textfile import read_text

_PLACES = ("*.txt", "*.lock", "requirements/*.txt")
_LARGEST_LOCK = 8 << 20  # bytes
_INCLUDE = re.compile(r"(?:-[rc]|--requirement|--constraint)[ =]*(.+)")


def project_locker(project: Project, workshop: Workshop) -> Locker | None:
    """Return the tool that manages a project, whether or not it has written a lock yet."""
    root = project.workspace
    if project.tool == "poetry":
        return PoetryLock(workshop, project.folder / "poetry.lock", project)
    if project.tool == "pdm" and project.metadata:
        return PdmLock(workshop, project.folder / "pdm.lock", project)
    if project.tool == "uv" and (root.metadata or root.is_bare):
        return UvLock(workshop, root.folder / "uv.lock", root)
    return None


def compiled_locks(files: Sequence[Path], workshop: Workshop, target: Target) -> list[CompiledLock]:
    """Return the locks nearby that are compiled from these files, or from such a lock. Each follows those it reads."""
    candidates = list(_compiled_near(files, workshop, target))
    inputs = _inputs_of(candidates)
    affected = {file.resolve() for file in files}
    found: list[CompiledLock] = []
    while more := [each for each in candidates if each not in found and inputs[each.lock] & affected]:
        found += more
        affected |= {each.lock.resolve() for each in more}
    return _in_order(found)


def all_compiled_locks(files: Sequence[Path], workshop: Workshop, target: Target) -> list[CompiledLock]:
    """Return every compiled lock in the current folder or near these files. Each follows those it reads."""
    return _in_order(list(_compiled_near(files, workshop, target)))


def _inputs_of(locks: Sequence[CompiledLock]) -> dict[Path, set[Path]]:
    return {each.lock: _with_includes(each.files) - {each.lock.resolve()} for each in locks}


def _in_order(found: list[CompiledLock]) -> list[CompiledLock]:
    inputs = _inputs_of(found)
    ordered: list[CompiledLock] = []
    while found:
        waiting = {each.lock.resolve() for each in found}
        ready = next((each for each in found if not inputs[each.lock] & waiting), found[0])
        ordered.append(ready)
        found.remove(ready)
    return ordered


def _compiled_near(files: Sequence[Path], workshop: Workshop, target: Target) -> Iterator[CompiledLock]:
    folders = {Path.cwd(), *(Path(os.path.abspath(file)).parent for file in files)}
    for lock in sorted({path for folder in folders for place in _PLACES for path in folder.glob(place)}):
        if not lock.is_file() or not os.access(lock, os.R_OK) or lock.stat().st_size > _LARGEST_LOCK:
            continue
        header = read_header(lock)
        folder = header.folder_for(lock) if header else None
        if header and folder:
            kind = UvCompiled if header.program == UV else PipToolsCompiled
            indexes = indexes_named_in([str(folder / source) for source in header.sources], target)
            yield kind(workshop, lock, header, folder, indexes)


def _with_includes(files: Sequence[Path]) -> set[Path]:
    found: set[Path] = set()
    queue = list(files)
    while queue:
        file = queue.pop()
        if file.resolve() in found:
            continue
        found.add(file.resolve())
        if file.is_file():
            includes = [_INCLUDE.fullmatch(line.text) for line in logical_lines(read_text(file))]
            queue += [file.parent / include[1].strip("'\"") for include in includes if include]
    return found
