"""Finds the requirements files that a setup.py reads, where its lists are computed and so cannot take a pin."""

from __future__ import annotations

import ast
from pathlib import Path

from bisect_deps.model.errors import BisectError
from bisect_deps.pins.editors.setup_py import SetupPyEditor
from bisect_deps.pins.python_literals import PythonSource

_USUAL_NAMES = ("*requirements*", "requirements/*")
_SUFFIXES = (".txt", ".in", ".pip")


def files_read_by(script: Path) -> list[Path]:
    """Return the requirements files beside a setup.py that one of its strings names. The script is never run.

    A string may be the file's stem alone, as in `read_requirements("base")`.
    """
    if not script.is_file():
        return []
    try:
        editor = SetupPyEditor(script)
        if not any(listing.is_computed and not listing.is_extra for listing in editor.listings()):
            return []
    except BisectError:
        return []
    nodes = ast.walk(PythonSource(editor).tree)
    strings = [node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)]
    names = {string.rpartition("/")[2] for string in strings}
    files = [path for pattern in _USUAL_NAMES for path in sorted(script.parent.glob(pattern))]
    return [path for path in files if path.suffix in _SUFFIXES and names & {path.name, path.stem}]
