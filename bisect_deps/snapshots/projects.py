"""Folders that hold a Python project."""

from __future__ import annotations

import re
from pathlib import Path

from bisect_deps.model.packages import normalise
from bisect_deps.snapshots.requirement_lines import NAME
from bisect_deps.textfile import parse_toml, read_text

PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg")
_NAME_SETTINGS = {
    "setup.cfg": re.compile(rf"^name\s*[=:]\s*({NAME})", re.MULTILINE),
    "setup.py": re.compile(rf"\bname\s*=\s*['\"]({NAME})['\"]"),  # only a literal: name=NAME is a variable
}


def is_project(folder: Path) -> bool:
    return any((folder / name).is_file() for name in PROJECT_FILES)


def project_name(folder: Path) -> str:
    """Return a project's name without running its build.

    Where no file gives it, the folder's name stands in until the project is built.
    """
    folder_name = re.sub(r"[^A-Za-z0-9]+", "-", folder.name).strip("-")
    return normalise(_name_in_pyproject(folder) or _name_in_setup_files(folder) or folder_name or "project")


def _name_in_pyproject(folder: Path) -> str | None:
    pyproject = folder / "pyproject.toml"
    if not pyproject.is_file():
        return None
    data = parse_toml(read_text(pyproject), str(pyproject))
    name: str | None = data.get("project", {}).get("name") or data.get("tool", {}).get("poetry", {}).get("name")
    return name


def _name_in_setup_files(folder: Path) -> str | None:
    for name, pattern in _NAME_SETTINGS.items():
        path = folder / name
        if not path.is_file():
            continue
        if setting := pattern.search(read_text(path)):
            return setting[1]
    return None
