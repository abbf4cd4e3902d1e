"""A file that is being read, wherever it came from."""

from __future__ import annotations

import json
import os
import posixpath
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from bisect_deps.model.errors import BisectError, input_error
from bisect_deps.snapshots.projects import is_project
from bisect_deps.snapshots.syntax import Syntax, is_notice, looks_like_json, looks_like_toml
from bisect_deps.textfile import ANSI, parse_toml

Table = dict[str, Any]  # of TOML or JSON

# What was copied from a terminal is short, so longer texts are not searched for colours and notices.
_LONGEST_COLOURED_TEXT = 1_000_000
_MOST_LINES_WITH_NOTICES = 10_000


@dataclass(frozen=True, eq=False, repr=False)
class Document:
    name: str  # as the user knows it
    text: str
    folder: Path  # against which its relative paths count
    sibling: Callable[[str], Document]  # opens a file next to this one, at the same git revision

    @cached_property
    def syntax(self) -> Syntax:
        if looks_like_toml(self.text):
            return Syntax.TOML
        if looks_like_json(self._without_notices):
            return Syntax.JSON
        return Syntax.TEXT

    @cached_property
    def toml(self) -> Table:
        return parse_toml(self.text, self.name)

    @cached_property
    def json(self) -> Any:
        try:
            return json.loads(self._without_notices)
        except json.JSONDecodeError as error:
            raise self.error(f"not valid JSON: {error.msg}", error.lineno) from None

    @cached_property
    def uncoloured(self) -> Document:
        """This document without a terminal's escape codes."""
        if len(self.text) >= _LONGEST_COLOURED_TEXT:
            return self
        return replace(self, text=ANSI.sub("", self.text))

    @cached_property
    def _without_notices(self) -> str:
        """The uncoloured text, with notices blanked so that line numbers stay right."""
        lines = self.uncoloured.text.split("\n", _MOST_LINES_WITH_NOTICES)
        return "\n".join("" if is_notice(line) else line for line in lines)

    def error(self, cause: str, line: int | None = None, *, near: str | None = None) -> BisectError:
        """Make an error that points at the first line holding `near`, else at `line`, else at the top."""
        if near and near in self.text:
            line = self.text.count("\n", 0, self.text.index(near)) + 1
        return input_error(self.name, line or 1, cause)

    def pyproject(self, folder: str = ".") -> Table:
        """Return the pyproject.toml beside this file or in a folder beside it, or an empty table if there is none."""
        try:
            beside = self.sibling(posixpath.normpath(f"{folder}/pyproject.toml"))
        except BisectError:
            return {}
        return beside.toml

    def local_url(self, path: str) -> str:
        """Return the `file:` URL of a path that this file names.

        A copy of an old lock that is kept elsewhere still means the project that we are run in. So the path counts
        from the current folder unless there is something to install beside the file.
        """
        path = os.path.expanduser(path)
        beside = Path(os.path.abspath(self.folder / path))
        if beside.is_file() or is_project(beside):
            return beside.as_uri()
        return Path(os.path.abspath(path)).as_uri()
