"""What one argument of an install asks for."""

from __future__ import annotations

import re
from urllib.parse import unquote

from packaging.requirements import Requirement

from bisect_deps.pins.requirement_text import parse_requirement
from bisect_deps.pins.shell.variables import UNKNOWN, Argument

_ARCHIVE = re.compile(r"[^@]*\.(whl|tar\.gz|tar\.bz2|tgz|zip)(\[.*\])?")
_WHEEL = re.compile(rf"(?:.*/)?(?P<name>\w[\w.]*)-[\d*{UNKNOWN}][^/]*\.whl(?P<extras>\[.*\])?(?:[#?].*)?")
_EGG = re.compile(r".*[#&]egg=(?P<name>[\w.-]+)(?P<extras>\[.*\])?(&.*)?")
_NAME_BEFORE_UNKNOWN = re.compile(r"(?P<name>\w[\w.-]*(\[[\w,. -]*\])?)\s*[=<>~!@]")


def is_url(text: str) -> bool:
    return bool(re.match(r"[\w+]+://", text))


def requirement_text(argument: Argument) -> str | None:
    """Return the argument as a requirement, or None if it does not tell which package it is.

    A version that only the running script knows is left out.
    """
    text = argument.text
    if argument.is_known and parse_requirement(text) and not _ARCHIVE.fullmatch(text) and not is_url(text):
        return text
    if named := _NAME_BEFORE_UNKNOWN.match(text):
        return named["name"]
    if (name := text.rstrip(UNKNOWN)) != text and re.fullmatch(r"\w[\w.-]*[^\W_]", name):  # as in lib${LIB_SPEC}
        return name if re.search(r"SPEC|VER|PIN", argument.word.raw, re.IGNORECASE) else None
    if named := _WHEEL.fullmatch(unquote(text)) or _EGG.fullmatch(text):
        name = named["name"] + (named["extras"] or "")
        if argument.is_known and " " not in text:
            return f"{name} @ {text}"
        return name
    return None


def requirement_of(argument: Argument) -> Requirement | None:
    return parse_requirement(requirement_text(argument) or "")


def split_extras(location: str) -> tuple[str, str]:
    """Split `./lib[fast]` into the path and `[fast]`."""
    path, bracket, extras = location.partition("[")
    return path, bracket + extras
