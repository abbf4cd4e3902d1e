"""Reads a build's tools from uv's verbose log, which alone shows what the build asked for while it ran."""

from __future__ import annotations

import re
from pathlib import Path

from bisect_deps.installs.contents import Tools, installed_in
from bisect_deps.model.errors import BisectError

# DEBUG Installing build requirements: setuptools==70.0.0, wheel==0.43.0
# DEBUG Installing `setuptools==70.0.0`, `wheel==0.43.0` in `/cache/builds-v0/.tmp1234`
_INSTALLING_TOOLS = re.compile(r"^DEBUG Installing (?:build requirements?: .*|`.*` in `)", re.MULTILINE)
_PIN = re.compile(r"([\w.-]+)==([\w.!+]+)")


def tools_in(log: str) -> Tools:
    """Return the build tools that the log shows, by name. Of two versions of one tool, the first stands."""
    versions: dict[str, str] = {}
    for line in _INSTALLING_TOOLS.findall(log):
        for name, version in _PIN.findall(line):
            versions.setdefault(name, version)
    return tuple(sorted(versions.items()))


def refuse_unreadable_log(log: str, cache: Path, built_folder: str) -> None:
    """Raise if the log of a build that ran shows no tool, although uv unpacked some into the build's empty cache.

    `built_folder` is the metadata folder of the wheel that was built, if any. To go on would clear tools untried.
    """
    unpacked = {
        name
        for archive in cache.glob("archive-*/*")
        for name, folder in installed_in(archive).items()
        if folder != built_folder
    }
    if unpacked and not tools_in(log):
        raise BisectError(
            f"a build used {', '.join(sorted(unpacked))}, but uv's verbose log does not show its tools in a form that "
            "bisect-deps can read. Unset RUST_LOG if it is set, or install a version of uv that bisect-deps requires."
        )
