"""An exception as a run's output shows it."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

from bisect_deps.evidence.failures.volatile import steady

# For example `lib.errors.Gone: no such model`, or a bare `KeyboardInterrupt`.
EXCEPTION_LINE = re.compile(r"(?P<kind>(?:[A-Za-z_]\w*\.|<locals>\.)*[A-Za-z_]\w*)(?::\s*(?P<message>.*))?")
# For example `  File "app.py", line 3`.
FRAME_LINE = re.compile(r'\s*File "(?P<file>[^"]+)", line (?P<number>\d+)')


@dataclass(frozen=True)
class Frame:
    file: str
    line: str = ""  # the source, where it is shown
    number: int = 0  # of the line

    @property
    def has_file(self) -> bool:
        """Whether its code comes from a file, and not from `<string>` or `<stdin>`."""
        return not self.file.startswith("<")


@dataclass(frozen=True)
class Raised:
    kind: str  # the class, as it was printed
    message: str
    frames: tuple[Frame, ...] = ()  # outermost first
    held: str = ""  # an exception among a failed assertion's values. It is no part of the failure's identity

    @property
    def text(self) -> str:
        """The exception in one line."""
        if self.message:
            return f"{self.kind}: {self.message}"
        # A bare assertion is told from another by its source.
        if self.frames and self.frames[-1].line:
            return f"{self.kind} at `{self.frames[-1].line}`"
        return self.kind

    @property
    def messages(self) -> list[str]:
        """Its own words, and those of the exception that it holds."""
        if self.held:
            return [self.message, self.held.partition(": ")[2]]
        return [self.message]

    @property
    def class_name(self) -> str:
        return self.kind.rpartition(".")[2]

    @property
    def steady_text(self) -> str:
        """The steady text without the class's module, since releases move classes between modules."""
        return steady(replace(self, kind=self.class_name).text)
