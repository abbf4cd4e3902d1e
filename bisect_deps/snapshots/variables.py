"""Environment variables in the URLs of PDM and Pipenv, which keep logins out of a project's files."""

from __future__ import annotations

import os
import re
from urllib.parse import quote

from bisect_deps.snapshots.collector import Collector

PDM_VARIABLE = re.compile(r"\$\{(\w+)\}")
PIPENV_VARIABLE = re.compile(r"'\$\{(\w+)\}'|\$\{(\w+)\}|\$([A-Za-z_]\w*)")

_LOGIN = re.compile(r"([\w+]+://)([^/]*@)(.*)")


def expanded(url: str, variable: re.Pattern[str], found: Collector) -> str:
    """Replace a URL's variables. One that is not set is left as it stands, with a note."""

    def value_of(use: re.Match[str]) -> str:
        name = next(group for group in use.groups() if group)
        if name not in os.environ:
            found.note(f"a URL for {found.document.name} uses the variable {name}, which is not set")
        return os.environ.get(name, use[0])

    def escaped_value_of(use: re.Match[str]) -> str:
        return quote(value_of(use), safe=":")  # one variable may hold `user:password`

    parts = _LOGIN.fullmatch(url)
    if not parts:
        return variable.sub(value_of, url)
    scheme, login, rest = parts.groups()
    return scheme + variable.sub(escaped_value_of, login) + variable.sub(value_of, rest)
