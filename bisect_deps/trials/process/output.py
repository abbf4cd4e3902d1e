"""A trial's output, in bounded memory: searched as it streams by, redacted, and kept as a log."""

from __future__ import annotations

import codecs
import re
from pathlib import Path

from bisect_deps.redaction import Redactor
from bisect_deps.textfile import ANSI
from bisect_deps.trials.jobs import Check

TAIL = 64 << 10
LOG_HEAD = 16 << 20  # a log keeps this much of the start, and the tail
OVERLAP = 4 << 10  # how far back a pattern may reach across two reads
LONGEST_LINE = 1 << 20
TRACEBACK = "Traceback (most recent call last)"


class Output:
    def __init__(self, check: Check, log: Path, redactor: Redactor) -> None:
        patterns = {"expect": check.expect, "skip_on": check.skip_on, "metric": check.metric}
        self._patterns = {name: re.compile(pattern, re.MULTILINE) for name, pattern in patterns.items() if pattern}
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._redactor, self._log = redactor, log.open("w", encoding="utf-8")
        self._pending = self._recent = self._tail = self._traceback = ""
        self._size = 0
        self.matches: dict[str, str] = {}

    def feed(self, block: bytes) -> None:
        text = self._pending + self._decoder.decode(block)
        end = max(text.rfind("\n"), text.rfind("\r")) + 1
        if not end and len(text) > LONGEST_LINE:
            end = len(text) - OVERLAP
        self._pending = text[end:]
        if end:
            self._take(text[:end])

    def flush(self) -> None:
        text, self._pending = self._pending + self._decoder.decode(b"", final=True), ""
        self._take(text if text.endswith("\n") or not text else text + "\n")

    def restart(self) -> None:
        """What came so far was the setup's: it stays in the log, and says nothing of the canary."""
        self._recent = self._tail = self._traceback = ""
        self.matches.clear()

    def _take(self, text: str) -> None:
        text = ANSI.sub("", text) if "\x1b" in text else text
        window = self._recent + text
        for name, pattern in self._patterns.items():
            if name == "metric":
                for match in pattern.finditer(window):
                    self.matches[name] = match[1] or ""
            elif name not in self.matches and (found := pattern.search(window)):
                line = window[window.rfind("\n", 0, found.start()) + 1 :].partition("\n")[0]
                self.matches[name] = self._redactor(line)[:500]
        self._recent = window[-OVERLAP:].partition("\n")[2] if len(window) > OVERLAP else window
        text = self._redactor(text)
        if self._size < LOG_HEAD:
            self._log.write(text)
            self._log.flush()
        self._size += len(text)
        self._tail += text
        if len(self._tail) > 2 * TAIL:
            if 0 <= (start := self._tail.rfind(TRACEBACK)) < len(self._tail) - TAIL:
                self._traceback = self._tail[start : start + TAIL // 4].rpartition("\n")[0] + "\n"
            self._tail = self._tail[-TAIL:]

    @property
    def text(self) -> str:
        """The end, led by the last traceback if that has scrolled away."""
        return self._tail if TRACEBACK in self._tail else self._traceback + self._tail

    def close(self) -> None:
        with self._log:
            if self._size > LOG_HEAD:
                self._log.write(
                    f"\n[bisect-deps: {self._size} characters in all; the last of them follow]\n{self._tail}"
                )
