"""An index as uv's settings declare it."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Index:
    url: str
    name: str = ""
    default: bool = False
    explicit: bool = False  # only for the packages that are tied to it
    flat: bool = False  # one page or folder lists the files of every package
    authenticate: str = "auto"
    ignored_error_codes: frozenset[int] = frozenset()


def indexes_in(table: Mapping[str, Any], folder: Path) -> list[Index]:
    """Read the `[[index]]` entries of a file in this folder."""
    return [
        Index(
            locate(entry.get("url", ""), folder),
            entry.get("name", ""),
            default=bool(entry.get("default")),
            explicit=bool(entry.get("explicit")),
            flat=entry.get("format") == "flat",
            authenticate=entry.get("authenticate", "auto"),
            ignored_error_codes=frozenset(entry.get("ignore-error-codes", [])),
        )
        for entry in table.get("index", [])
    ]


def locate(place: str, folder: Path) -> str:
    """Return a URL as it is, and a path as seen from the folder of the file that names it."""
    if "://" in place:
        return place
    return os.path.normpath(folder / os.path.expanduser(place))
