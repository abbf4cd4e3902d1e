"""One requirement as text, such as `lib[fast] >= 1.0 ; os_name == 'posix'`."""

from __future__ import annotations

import re

from packaging.requirements import InvalidRequirement, Requirement

from bisect_deps.model.pins import Pin

_PARTS = re.compile(
    r"""
    (?P<name_and_extras> \s* [\w.-]+ \s* (?: \[ [^\]]* \] )? )
    (?: \s* @ \s* \S+ | (?P<specifier> [^;]*? ) )  # a URL, which may hold a semicolon, or else a specifier
    (?P<marker> \s* ; .* )?
    """,
    re.VERBOSE | re.DOTALL,
)


def parse_requirement(text: str) -> Requirement | None:
    try:
        return Requirement(text)
    except InvalidRequirement:
        return None


def specifier_in(text: str) -> str:
    """Return a requirement's specifier as it is spelled, with the space before it and any parentheses around it."""
    parts = _PARTS.fullmatch(text)
    assert parts
    if not parts["specifier"]:
        return ""
    return text[len(parts["name_and_extras"].rstrip()) : parts.end("specifier")].rstrip()


def respecified(text: str, pin: Pin) -> str:
    """Give a requirement the pin's specifier or URL. Its name, extras and marker stay as they are spelled."""
    parts = _PARTS.fullmatch(text)
    assert parts
    name_and_extras = parts["name_and_extras"].rstrip()
    marker = parts["marker"] or ""
    if not pin.url:
        return name_and_extras + pin.specifier + marker
    if marker:  # without a space before it, the marker would be part of the URL
        return f"{name_and_extras} @ {pin.url} {marker.strip()}"
    return f"{name_and_extras} @ {pin.url}"
