"""A trial's output, in bounded memory: searched as it streams by, redacted, and kept as a log."""

from __future__ import annotations

import codecs
import re
from pathlib import Path

from bisect_deps.redaction import Redactor
from bisect_deps.redaction.stream import MaskedStream
from bisect_deps.textfile import ANSI
from bisect_deps.trials.jobs import Check

# Sizes, in characters.
TAIL = 64 << 10  # the least that is kept of the end
LOG_HEAD = 16 << 20  # a log keeps this much of the start, and the tail
OVERLAP = 4 << 10  # how far back a pattern may reach across two reads
LONGEST_LINE = 1 << 20
LONGEST_MATCHED_LINE = 500
LONGEST_SAVED_TRACEBACK = TAIL // 4

TRACEBACK = "Traceback (most recent call last)"


class Output:
    def __init__(self, check: Check, log: Path, redactor: Redactor, copy_prefix: str = "") -> None:
        """`copy_prefix` is taken off the paths in a copy of the user's tree, so that they read as the user's own."""
        self.expected: str | None = None  # the first line that matches --expect
        self.skipped_on: str | None = None  # the first line that matches --skip-on
        self.metric: str | None = None  # what the last match of --metric captured
        self._expect_pattern = _compile(check.expect)
        self._skip_pattern = _compile(check.skip_on)
        self._metric_pattern = _compile(check.metric)
        self._redactor = redactor
        self._masked = MaskedStream(redactor)
        self._copy_prefix = copy_prefix
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._unfinished_line = ""
        self._overlap = ""
        self._tail = _Tail()
        self._log = log.open("w", encoding="utf-8")
        self._size = 0

    @property
    def text(self) -> str:
        """The end of the output, led by the last traceback if that has scrolled away."""
        return self._tail.with_traceback()

    def feed(self, block: bytes) -> None:
        """Take the next bytes. An unfinished line waits, so that no secret or match is cut in two."""
        text = self._unfinished_line + self._decoder.decode(block)
        end = max(text.rfind("\n"), text.rfind("\r")) + 1
        if not end and len(text) > LONGEST_LINE:
            end = len(text) - OVERLAP
        self._unfinished_line = text[end:]
        if end:
            self._take(text[:end])

    def flush(self) -> None:
        """Take the last line of a command that has ended."""
        text = self._unfinished_line + self._decoder.decode(b"", final=True)
        self._unfinished_line = ""
        if text and not text.endswith("\n"):
            text += "\n"
        self._take(text)
        self._keep(self._masked.flush())

    def restart(self) -> None:
        """Forget the text and the matches so far. The log keeps them."""
        self.expected = self.skipped_on = self.metric = None
        self._overlap = ""
        self._tail = _Tail()

    def close(self) -> None:
        with self._log:
            self._keep(self._masked.flush())
            if self._size > LOG_HEAD:
                self._log.write(f"\n[bisect-deps: {self._size} characters in all; the last of them follow]\n")
                self._log.write(self._tail.text)

    def _take(self, text: str) -> None:
        text = ANSI.sub("", text).replace(self._copy_prefix, "")
        self._search(text)  # before redaction, which could hide a match
        self._keep(self._masked.feed(text))

    def _keep(self, text: str) -> None:
        if self._size < LOG_HEAD:
            self._log.write(text)
            self._log.flush()
        self._size += len(text)
        self._tail.append(text)

    def _search(self, text: str) -> None:
        window = self._overlap + text
        if self.expected is None:
            self.expected = self._matching_line(self._expect_pattern, window)
        if self.skipped_on is None:
            self.skipped_on = self._matching_line(self._skip_pattern, window)
        if self._metric_pattern:
            for match in self._metric_pattern.finditer(window):
                self.metric = match[1] or ""
        self._overlap = _last_whole_lines(window)

    def _matching_line(self, pattern: re.Pattern[str] | None, window: str) -> str | None:
        """Return the line in which the pattern's first match starts, redacted."""
        if not pattern:
            return None
        match = pattern.search(window)
        if not match:
            return None
        line_start = window.rfind("\n", 0, match.start()) + 1
        line = window[line_start:].partition("\n")[0]
        return self._redactor(line)[:LONGEST_MATCHED_LINE]


class _Tail:
    """The end of a text, and the start of the last traceback that was cut from it."""

    def __init__(self) -> None:
        self.text = ""
        self._saved_traceback = ""

    def append(self, text: str) -> None:
        self.text += text
        if len(self.text) <= 2 * TAIL:
            return
        cut = len(self.text) - TAIL
        start = self.text.rfind(TRACEBACK)
        if 0 <= start < cut:
            traceback = self.text[start : start + LONGEST_SAVED_TRACEBACK]
            self._saved_traceback = traceback.rpartition("\n")[0] + "\n"
        self.text = self.text[cut:]

    def with_traceback(self) -> str:
        if TRACEBACK in self.text:
            return self.text
        return self._saved_traceback + self.text


def _compile(pattern: str | None) -> re.Pattern[str] | None:
    if not pattern:
        return None
    return re.compile(pattern, re.MULTILINE)


def _last_whole_lines(window: str) -> str:
    """Return at most OVERLAP characters from the end. Half a line is left out, since `^` would match its start."""
    if len(window) <= OVERLAP:
        return window
    return window[-OVERLAP:].partition("\n")[2]
