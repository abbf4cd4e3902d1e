"""Reads a regenerated lock, and makes it fit to replace the user's."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from bisect_deps.model.packages import Package, parse_version
from bisect_deps.pins.edited_file import EditedFile
from bisect_deps.snapshots.opening import document_on_disk
from bisect_deps.snapshots.recognition import format_of
from bisect_deps.snapshots.target import Target


def installed_by(lock: Path, text: str, target: Target) -> dict[str, Package]:
    """Return what the trials' Python would get if the user's lock had this text."""
    document = document_on_disk(str(lock), text.encode())
    return {package.name: package for package in format_of(document).read(document, target).packages}


def agrees(locked: Mapping[str, Package], preferred: Mapping[str, str]) -> bool:
    """Whether each locked release of a package that has a preferred version is that version."""
    shared = [package for package in locked.values() if package.name in preferred and not package.url]
    return bool(shared) and all(each.parsed_version == parse_version(preferred[each.name]) for each in shared)


def saved_like(lock: Path, text: str) -> bytes:
    """Return a text with the encoding and the line endings of the user's lock."""
    file = EditedFile(lock)
    file.text = text.replace("\n", file.newline)
    return file.content
