"""Finds and reads the configuration files of uv and pip."""

from __future__ import annotations

import configparser
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from bisect_deps.model.errors import input_error
from bisect_deps.textfile import parse_toml, read_text


def is_on(value: str | None) -> bool:
    """Read a switch as uv and pip do in a variable."""
    return (value or "").lower() in ("1", "true", "yes", "on", "y", "t")


def uv_files(environ: Mapping[str, str]) -> list[Path]:
    """List the files that uv would look at, most specific first. Some may not exist."""
    if chosen := environ.get("UV_CONFIG_FILE"):
        return [Path(chosen)]
    if is_on(environ.get("UV_NO_CONFIG")):
        return []
    homes = [*_config_homes(environ), Path("/etc")]
    return _nearest_uv_file() + [home / "uv/uv.toml" for home in homes]


def read_uv_table(path: Path) -> dict[str, Any]:
    """Return uv's settings in a uv.toml or pyproject.toml. A file that does not exist has none."""
    if not path.is_file():
        return {}
    document = parse_toml(read_text(path), str(path))
    if path.name != "pyproject.toml":
        return dict(document)
    with reading_settings(path):
        return dict(document.get("tool", {}).get("uv", {}))


@contextmanager
def reading_settings(path: Path) -> Iterator[None]:
    """Name the file if the code within, which trusts the type of each setting, meets another."""
    try:
        yield
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise input_error(str(path), None, f"a setting for uv is not of the form that uv takes: {error}") from None


def workspace_of(folder: Path) -> list[Path]:
    """List the folders of the uv workspace that a folder is in, root first. A project alone is its own workspace."""
    projects = [each for each in (folder, *folder.parents) if (each / "pyproject.toml").is_file()]
    for root in projects:
        members = _members_of(root)
        if members and projects[0] in (root, *members):
            return [root, *members]
    return projects[:1]


def _members_of(root: Path) -> list[Path]:
    pyproject = root / "pyproject.toml"
    with reading_settings(pyproject):
        workspace = read_uv_table(pyproject).get("workspace", {})
        members = _matching(root, workspace.get("members", [])) - _matching(root, workspace.get("exclude", []))
    return sorted(members - {root})


def _matching(root: Path, patterns: list[str]) -> set[Path]:
    relative = [pattern for pattern in patterns if Path(pattern).parts and not os.path.isabs(pattern)]
    return {Path(os.path.abspath(path)) for pattern in relative for path in root.glob(pattern)}


def _nearest_uv_file() -> list[Path]:
    """Find the project's settings. Within a workspace uv starts at the root, and passes over the member's own."""
    start = next(iter(workspace_of(Path.cwd())), Path.cwd())
    for folder in (start, *start.parents):
        for path in (folder / "uv.toml", folder / "pyproject.toml"):
            if read_uv_table(path):
                return [path]
    return []


def read_pip_options(environ: Mapping[str, str]) -> dict[str, str]:
    """Return the options that `pip install` would get from files and variables, named as in `index-url`."""
    parser = configparser.RawConfigParser(strict=False)
    try:
        parser.read(_pip_files(environ), encoding="utf-8")
    except (configparser.Error, UnicodeError):
        parser.clear()  # pip could not have used it either

    options = []  # a later one overrides an earlier one
    for section in ("global", "install"):
        if parser.has_section(section):
            options += parser.items(section)
    for variable, value in environ.items():
        if variable.startswith("PIP_"):
            options.append((variable.removeprefix("PIP_").lower(), value))
    return {name.replace("_", "-"): value for name, value in options if value}


def _pip_files(environ: Mapping[str, str]) -> list[Path]:
    """List the files that pip would look at, most specific last. Some may not exist."""
    if environ.get("PIP_CONFIG_FILE") == os.devnull:  # pip's way to turn them all off
        return []
    files = [Path("/etc/pip.conf"), Path.home() / ".pip/pip.conf"]
    files += [home / "pip/pip.conf" for home in reversed(_config_homes(environ))]
    if "VIRTUAL_ENV" in environ:
        files.append(Path(environ["VIRTUAL_ENV"], "pip.conf"))
    if "PIP_CONFIG_FILE" in environ:
        files.append(Path(environ["PIP_CONFIG_FILE"]))
    return files


def _config_homes(environ: Mapping[str, str]) -> list[Path]:
    """List the XDG configuration folders, most specific first."""
    own = environ.get("XDG_CONFIG_HOME") or Path.home() / ".config"
    shared = environ.get("XDG_CONFIG_DIRS") or "/etc/xdg"
    return [Path(folder) for folder in (own, *shared.split(":"))]
