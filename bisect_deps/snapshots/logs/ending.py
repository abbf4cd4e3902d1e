"""Keeps the part of a log that shows its last error, however long the log is."""

from __future__ import annotations

from bisect_deps.snapshots.logs.lines import bare_lines, line_end

_KEPT_BEFORE = 200_000  # characters, before the last sign of an error
_KEPT_AFTER = 20_000
_SIGNS = (
    "Traceback (most recent", "Error: ", "= FAILURES =", "= ERRORS =", "short test summary",
    "Fatal Python error", ": error: ", "##[error]",
)  # fmt: skip


class Ending:
    def __init__(self) -> None:
        self._recent = ""
        self._kept = ""
        self._still_wanted = 0

    def feed(self, text: str) -> None:
        """Read whole lines."""
        last_sign = max(text.rfind(sign) for sign in _SIGNS)
        if last_sign >= 0:
            end = line_end(text, last_sign)
            self._kept = (self._recent + text[:end])[-_KEPT_BEFORE:]
            self._still_wanted = _KEPT_AFTER
            self._keep(text[end:])
        else:
            self._keep(text)
        self._recent = (self._recent + text)[-_KEPT_BEFORE:]

    @property
    def text(self) -> str:
        """Those lines, as the job printed them."""
        return "\n".join(line.text for raw in self._kept.split("\n") for line in bare_lines(raw))

    def _keep(self, text: str) -> None:
        wanted = text[: self._still_wanted]
        self._kept += wanted
        self._still_wanted -= len(wanted)
