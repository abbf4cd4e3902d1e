"""Reads a build's tools from uv's verbose log, which alone shows what the build asked for while it ran."""

from __future__ import annotations

import re

from bisect_deps.installs.contents import Tools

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
