"""Small changes to the text of a lock that lists `[[package]]` tables."""

from __future__ import annotations

import re
from collections.abc import Callable

from bisect_deps.model.packages import Package, normalise

# A package's table, with its subtables, up to the next table that is not its own.
_PACKAGE = re.compile(r"^\[\[package\]\]\n(?:(?!\[\[package\]\]|\[(?!\[?package\.)).*\n?)*", re.MULTILINE)
_NAME = re.compile(r'^name = "(.*)"', re.MULTILINE)
_VERSION = re.compile(r'^version = "(.*)"', re.MULTILINE)


def without_packages(lock: str, is_dropped: Callable[[Package], bool]) -> str:
    """Take packages out of a lock. Its tool then chooses them afresh, and keeps the rest."""

    def keep_or_drop(table: re.Match[str]) -> str:
        name, version = _NAME.search(table[0]), _VERSION.search(table[0])
        if name and version and is_dropped(Package(normalise(name[1]), version[1])):
            return ""
        return table[0]

    return _PACKAGE.sub(keep_or_drop, lock)
