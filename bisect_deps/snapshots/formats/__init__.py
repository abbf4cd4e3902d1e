"""One module for each format of file. To add a format, add a module here that exports a `FORMAT`."""

from __future__ import annotations

import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass

from bisect_deps.model.snapshots import Snapshot
from bisect_deps.snapshots.document import Document
from bisect_deps.snapshots.syntax import Syntax
from bisect_deps.snapshots.target import Target


@dataclass(frozen=True)
class Relock:
    """How a lock that a tool generates is made again."""

    command: str
    # Is given the text of any file that might take a pin, such as a script or a damaged lock, and must not raise.
    is_generated: Callable[[str], bool]


@dataclass(frozen=True)
class Format:
    name: str
    rank: int  # formats are tried from the lowest rank up
    syntax: Syntax
    recognises: Callable[[Document], bool]  # is only given documents of that syntax
    read: Callable[[Document, Target], Snapshot]
    relock: Relock | None = None
    yields_to_logs: bool = False  # a job may print such a list, and its log is still read for its installs


def all_formats() -> list[Format]:
    """Return the format of each module in this package, in the order in which they are tried."""
    modules = [importlib.import_module(f"{__name__}.{module.name}") for module in pkgutil.iter_modules(__path__)]
    return sorted((module.FORMAT for module in modules), key=lambda each: each.rank)
