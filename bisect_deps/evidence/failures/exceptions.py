"""An exception as a run's output shows it."""

from __future__ import annotations

import re
from dataclasses import dataclass

# For example `lib.errors.Gone: no such model`, or a bare `KeyboardInterrupt`.
EXCEPTION_LINE = re.compile(r"(?P<kind>(?:[A-Za-z_]\w*\.|<locals>\.)*[A-Za-z_]\w*)(?::\s*(?P<message>.*))?")
# For example `  File "app.py", line 3`.
FRAME_LINE = re.compile(r'\s*File "(?P<file>[^"]+)", line \d+')


@dataclass(frozen=True)
class Frame:
    file: str
    line: str = ""  # the source, where it is shown


@dataclass(frozen=True)
class Raised:
    kind: str  # the class, as it was printed
    message: str
    frames: tuple[Frame, ...] = ()  # outermost first

    @property
    def text(self) -> str:
        """The exception in one line."""
        if self.message:
            return f"{self.kind}: {self.message}"
        # A bare assertion is told from another by its source.
        if self.frames and self.frames[-1].line:
            return f"{self.kind} at `{self.frames[-1].line}`"
        return self.kind
