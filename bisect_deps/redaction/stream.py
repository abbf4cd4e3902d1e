"""Masks a text that arrives in pieces, where a secret may begin in one piece and end in the next."""

from __future__ import annotations

from bisect_deps.redaction import Redactor

_HELD_BACK = 16 << 10  # characters; more than any secret's line, even escaped
_NARROWEST_WRAP = 40  # no program wraps its output at fewer columns


class MaskedStream:
    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self._held = ""

    def feed(self, piece: str) -> str:
        """Return the masked text so far, less an end that may be the start of a secret."""
        text = self._redactor(self._held + piece)
        end = len(text)
        if self._may_end_inside_secret(text):
            end = max(end - _HELD_BACK, 0)
        self._held = text[end:]
        return text[:end]

    def flush(self) -> str:
        """Return what was held back."""
        held, self._held = self._held, ""
        return held

    def _may_end_inside_secret(self, text: str) -> bool:
        if not text.endswith(("\n", "\r")):
            return True
        ending = text[-_HELD_BACK:]
        last_line = ending[:-1].rpartition("\n")[2]
        return len(last_line) >= _NARROWEST_WRAP and self._redactor.may_continue(ending)
