"""Takes away what setuptools leaves in a project that we build, and nothing else."""

from __future__ import annotations

import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

_LITTER = ("*.egg-info", "*/*.egg-info", "build")
_IN_BUILD_FOLDER = re.compile(r"lib|(lib|temp|bdist)\..+|scripts-.+")


@contextmanager
def trees_left_clean(projects: Sequence[Path]) -> Iterator[None]:
    """Remove the folders that setuptools makes in these projects meanwhile."""
    before = _litter_in(projects)
    try:
        yield
    finally:
        for path in _litter_in(projects) - before:
            if _is_setuptools_own(path):
                shutil.rmtree(path, ignore_errors=True)


def _litter_in(projects: Sequence[Path]) -> set[Path]:
    return {path for project in projects for pattern in _LITTER for path in project.glob(pattern)}


def _is_setuptools_own(path: Path) -> bool:
    """Whether the folder holds only what setuptools writes. The user may have made one of that name meanwhile."""
    if path.is_symlink() or not path.is_dir():
        return False
    if path.name == "build":
        return all(_IN_BUILD_FOLDER.fullmatch(each.name) for each in path.iterdir())
    return True
