"""Reduces a path to the part that says which file it is. Slots, temporary names and versions are no part of that."""

from __future__ import annotations

import re
from itertools import takewhile

_PATH = re.compile(
    r"""
      (?<=['"(])/[^'"()\n]+(?=['")])                # in quotes or brackets, where it may hold spaces
    | (?<![\w.])(\.{0,2}|~)(/[^\s/'":,()]+)+/?      # /a/b, ../a or ~/a
    """,
    re.VERBOSE,
)
# Python adds a module's file to some import errors. It changes when a module becomes a package.
_MODULE_FILE = re.compile(r"(?<=') \(/[^()\n]+\)")
_PACKAGES_FOLDERS = ("site-packages", "dist-packages")
_TEMPORARY_FOLDERS = ("tmp", "temp", "shm", "T")
_TEMPORARY_SUFFIXES = (".tmp", ".temp", ".part", ".incomplete")
# `tempfile` draws eight characters, so a shorter word is not one of its names.
_PLAIN_WORD = re.compile(r"[a-z]{1,7}")
# What `tempfile` or `mktemp` might have drawn, together with any letters around it.
_LONG_RUN = re.compile(r"\w{8,}|\b(?=[a-z\d]*[A-Z])\w{6,}")
_DIGIT_BEFORE_LETTER = re.compile(r"\d[A-Za-z]")
_VERSION = re.compile(r"\d+(?:\.\d+)*(?:\.?(?:a|b|rc|dev|post)\d+)*")
_MARKED_VERSION = re.compile(r"(?<![A-Za-z])v\d+(?:[._]\d+)*")


def with_steady_paths(text: str) -> str:
    return _PATH.sub(lambda match: _steady_path(match[0]), _MODULE_FILE.sub("", text))


def _steady_path(path: str) -> str:
    *folders, name = path.rstrip("/.").split("/")
    in_package = list(takewhile(lambda folder: folder not in _PACKAGES_FOLDERS, reversed(folders)))
    if len(in_package) < len(folders):
        kept = [_steady_name(folder) for folder in in_package]
    else:
        kept = list(takewhile(_PLAIN_WORD.fullmatch, reversed(folders)))
    is_in_temporary_folder = bool(folders) and folders[-1] in _TEMPORARY_FOLDERS
    if is_in_temporary_folder or name.endswith(_TEMPORARY_SUFFIXES):
        name = _LONG_RUN.sub("<id>", name)
    return "/".join(["<path>", *reversed(kept), _steady_name(name)])


def _steady_name(name: str) -> str:
    """Return the name of a file or folder without what looks drawn at random. Only a file keeps a plain number."""
    name = _LONG_RUN.sub(_unless_random, name)
    name = _MARKED_VERSION.sub("<n>", name)
    _stem, dot, suffix = name.rpartition(".")
    if dot and suffix.isalpha():
        return name
    return _VERSION.sub("<n>", name)


def _unless_random(run: re.Match[str]) -> str:
    if run[0].startswith("tmp") or _DIGIT_BEFORE_LETTER.search(run[0]):
        return "<id>"
    return run[0]
