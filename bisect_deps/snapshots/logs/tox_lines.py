"""Finds the lines on which tox lists what an environment holds."""

from __future__ import annotations

import re
from dataclasses import dataclass

# The names of tox's own environments, such as .pkg, begin with a dot.
_SUMMARY = re.compile(r"(?P<environment>\w[\w.-]*)(?P<tox3> installed)?: (?P<items>.+)")
_FIRST_ITEM = re.compile(r"[\w.-]+(?:==[^\s,]+| @ [^\s,]+)(?:,|$)|-e \S|# Editable")
_STEP = re.compile(r"(\w[\w.-]*): (?:freeze|install_\w+|commands\w*\[\d+\])>")
_USUAL_NAME = re.compile(r"py(?:py)?(?:\d|-|$)|3\.\d")


@dataclass(frozen=True)
class Summary:
    environment: str
    items: tuple[str, ...]
    is_of_tox3: bool


class ToxLines:
    def __init__(self) -> None:
        self._with_steps: set[str] = set()

    def read(self, line: str) -> Summary | None:
        """Return what may be a summary. `is_environment` tells, once all lines have been read."""
        if step := _STEP.match(line):
            self._with_steps.add(step[1])
        found = _SUMMARY.fullmatch(line)
        if not found:
            return None
        is_of_tox3 = bool(found["tox3"]) and "==" in line
        if not is_of_tox3 and not _FIRST_ITEM.match(found["items"]):
            return None
        return Summary(found["environment"], tuple(item.strip() for item in found["items"].split(",")), is_of_tox3)

    def is_environment(self, summary: Summary) -> bool:
        """Whether the word before the colon names an environment, and is not, say, `error` or `requires`."""
        if summary.environment in self._with_steps or _USUAL_NAME.match(summary.environment):
            return True
        if summary.is_of_tox3:
            return bool(_FIRST_ITEM.match(summary.items[0])) and summary.environment.islower()
        return any(item.startswith("pip==") for item in summary.items[1:])
