"""Reads the stacks that faulthandler dumps at a crash or a timeout, also under a launcher's or logger's prefix."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace

from bisect_deps.evidence.failures.exceptions import Frame

# Unlike a traceback's frame, it has no comma before `in`.
DUMPED_FRAME = re.compile(r'File "(?P<file>[^"]+)", line (?P<number>\d+) in ')

_THREAD = re.compile(r"(?:(?P<current>Current thread|Stack)|Thread)(?: 0x\w+)?(?: \[.*\])? \(most recent call first\)")
_START = re.compile(r"Fatal Python error: |Windows fatal exception: |(?P<timeout>Timeout \([\d:.]+\)!)")
_STDLIB = re.compile(r"^<frozen |/lib(?:64)?/(?:python|pypy)\d[\d.]*t?/|/Lib/")
_LONGEST_LINE = 2000


@dataclass
class Thread:
    is_current: bool  # the one that got the signal
    frames: list[Frame] = field(default_factory=list)  # innermost first

    @property
    def last_frame(self) -> Frame | None:
        """The innermost frame of the user or a package."""
        return next((frame for frame in self.frames if not is_in_stdlib(frame.file)), None)


@dataclass
class Dump:
    """The threads of one process. The main thread is the last."""

    is_crash: bool
    threads: list[Thread] = field(default_factory=list)

    @property
    def last_frames(self) -> list[Frame]:
        """Where the process stopped, in the code of the user or a package."""
        return [thread.last_frame for thread in self._telling_threads() if thread.last_frame]

    def _telling_threads(self) -> list[Thread]:
        if self.is_crash:
            return [thread for thread in self.threads if thread.is_current]
        main = self.threads[-1]
        if not main.frames:
            return self.threads
        # A main thread that waits in the standard library, at exit or for the user's code, waits for the others.
        is_in_a_package = main.last_frame is not None and "-packages/" in main.last_frame.file
        if is_in_stdlib(main.frames[0].file) and not is_in_a_package:
            return self.threads
        return [main]


def is_in_stdlib(file: str) -> bool:
    """Tell by the path alone, since a log comes from another machine."""
    return "-packages/" not in file and bool(_STDLIB.search(file))


def dumps_in(text: str) -> list[Dump]:
    """Return each dump in the text."""
    if "most recent call first" not in text:
        return []
    dumps: list[Dump] = []
    announced: Dump | None = None
    previous = ""
    for whole_line in text.splitlines():
        line = whole_line[:_LONGEST_LINE]
        if start := _START.search(line):
            announced = Dump(is_crash=not start["timeout"])
        elif heading := _THREAD.search(line):
            # Only the threads of one dump have a blank line between them, and a dump on request has no first line.
            if announced or not dumps or DUMPED_FRAME.search(previous) or previous.startswith("    "):
                dumps.append(announced or Dump(is_crash=False))
            announced = None
            dumps[-1].threads.append(Thread(is_current=bool(heading["current"])))
        elif dumps:
            _add_to(dumps[-1].threads[-1].frames, line, previous)
        previous = line
    return dumps


def _add_to(frames: list[Frame], line: str, previous: str) -> None:
    if frame := DUMPED_FRAME.search(line):
        frames.append(Frame(frame["file"].replace("\\", "/"), number=int(frame["number"])))
    elif frames and line.startswith("    ") and DUMPED_FRAME.search(previous):
        frames[-1] = replace(frames[-1], line=line.strip())
