"""Finds and reads the configuration files of uv and pip."""

from __future__ import annotations

import configparser
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bisect_deps.textfile import parse_toml, read_text


def uv_files(environ: Mapping[str, str]) -> list[Path]:
    """List the files that uv would look at, most specific first. Some may not exist."""
    if chosen := environ.get("UV_CONFIG_FILE"):
        return [Path(chosen)]
    if environ.get("UV_NO_CONFIG", "").lower() not in ("", "0", "false"):
        return []
    nearest = _uv_project_files()[:1]
    homes = [*_config_homes(environ), Path("/etc")]
    return nearest + [home / "uv/uv.toml" for home in homes]


def read_uv_table(path: Path) -> dict[str, Any]:
    """Return uv's settings in a uv.toml or pyproject.toml. A file that does not exist has none."""
    if not path.is_file():
        return {}
    document = parse_toml(read_text(path), str(path))
    if path.name == "pyproject.toml":
        return dict(document.get("tool", {}).get("uv", {}))
    return dict(document)


def _uv_project_files() -> list[Path]:
    """List the files with settings for uv in the working folder and above it, nearest first."""
    found = []
    for folder in (Path.cwd(), *Path.cwd().parents):
        for path in (folder / "uv.toml", folder / "pyproject.toml"):
            if read_uv_table(path):
                found.append(path)
    return found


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
