"""The two lines of a pin's comment that are for people."""

from __future__ import annotations

import re

from bisect_deps.model.results import Culprit
from bisect_deps.pins.comment import MARKER, Record

REMOVAL = "# Remove this pin when "
_LONGEST_PROSE = 240
_ELLIPSIS = "..."


def lines_for(culprit: Culprit, record: Record) -> list[str]:
    version = culprit.first_bad or culprit.bad or "missing"
    release = f"{culprit.package} {version}"
    if culprit.published:
        release += f" ({culprit.published:%Y-%m-%d})"
    return [
        "# " + _prose(f"{release}: {culprit.error}"),
        REMOVAL + _prose(f"{culprit.remove_when}."),
        record.line,
    ]


def _prose(text: str) -> str:
    """Make any text into one line that stays a plain comment in every kind of file."""
    printable = "".join(character if character.isprintable() else " " for character in text)
    line = " ".join(printable.split())
    line = line.replace(MARKER, "# bisect-deps -")
    line = re.sub(r"coding([:=])", r"coding \1", line)  # pip reads `coding: x` in a file's first lines as its encoding
    if len(line) > _LONGEST_PROSE:
        line = line[: _LONGEST_PROSE - len(_ELLIPSIS)] + _ELLIPSIS
    return line.rstrip("\\ ")  # a last backslash would join the next line


def is_prose_about(line: str, package: str) -> bool:
    """Whether a line reads as one that we write, or that an earlier release wrote, about this package."""
    return line.lstrip().startswith((REMOVAL, f"# {package} "))
