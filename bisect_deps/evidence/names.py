"""Picks out of a text the names that might belong to a package."""

from __future__ import annotations

import re

from bisect_deps.model.packages import normalise

PACKAGES_FOLDER = re.compile(r"(?:site|dist)-packages/")

_NAME = re.compile(r"[A-Za-z_]\w*(?:\.\w+)*")  # lib, or lib.core.start
_QUOTED_NAME = re.compile(r"""['"`]([A-Za-z_][\w.]*)['"`]""")
_LIBRARY = re.compile(r"(?<![\w.+-])[\w.+-]+\.(?:so|dylib)\b[.\d]*")  # libcudart.so.12
_PATH = re.compile(r"(?<!\S)[^\s/]*/\S*")
_WORD = re.compile(r"[A-Za-z][\w-]{2,}")
_IMPORT_AS = re.compile(r"import ([\w.]+) as (\w+)")
_IMPORT_FROM = re.compile(r"\bfrom ([\w.]+) import")
_DEPRECATION = re.compile(r"(?:Deprecat|Future|Removed)\w{0,40}Warning")


def names_in(text: str) -> set[str]:
    """Return all that is spelt like a Python name, with or without dots."""
    return set(_NAME.findall(text))


def modules_in(message: str) -> set[str]:
    """Return the names that a dot or quotes set apart from prose."""
    return _dotted_names_in(message) | set(_QUOTED_NAME.findall(message))


def libraries_in(message: str) -> set[str]:
    """Return the file names of shared libraries."""
    return set(_LIBRARY.findall(message))


def words_in(message: str) -> set[str]:
    """Return the words outside paths, spelt as package names are."""
    return {normalise(word) for word in _WORD.findall(_PATH.sub("", message))}


def names_used_by(source: str) -> set[str]:
    """Return what the code calls into or imports from. A bare `import lib` says too little to count."""
    modules_by_alias = {alias: module for module, alias in _IMPORT_AS.findall(source)}
    used = set(_IMPORT_FROM.findall(source))
    for name in _dotted_names_in(source):
        first_part = name.partition(".")[0]
        used.add(modules_by_alias.get(first_part, name))
    return used


def names_in_deprecations(output: str) -> set[str]:
    """Return the names in deprecation warnings, and the modules that they were issued in."""
    names: set[str] = set()
    for line in filter(_DEPRECATION.search, output.split("\n")):
        from_module_on = PACKAGES_FOLDER.split(line)[-1]
        names |= names_in(from_module_on.replace("/", "."))
    return names


def _dotted_names_in(text: str) -> set[str]:
    return {name for name in names_in(text) if "." in name}
