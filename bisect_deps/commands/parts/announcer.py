"""The way out for all that a command says while it works."""

from __future__ import annotations

from bisect_deps.model.events import Listener
from bisect_deps.model.results import Culprit, Trial
from bisect_deps.redaction import Redactor


class Announcer(Listener):
    """Masks secrets, and passes each event on. Notes are said once, and kept for the result."""

    def __init__(self, listener: Listener, redactor: Redactor) -> None:
        self.notes: list[str] = []
        self._listener = listener
        self._redactor = redactor

    def working(self, what: str) -> None:
        self._listener.working(self._redactor(what))

    def note(self, text: str) -> None:
        text = self._redactor(text)
        if self._keep(text):
            self._listener.note(text)

    def note_in_passing(self, text: str) -> None:
        """Say something that the result will outdate, and so does not keep."""
        self._listener.note(self._redactor(text))

    def warning(self, text: str) -> None:
        text = self._redactor(text)
        if self._keep(f"warning: {text}"):
            self._listener.warning(text)

    def progress(self, suspects: int, runs_left: int) -> None:
        self._listener.progress(suspects, runs_left)

    def proven(self, culprits: list[Culprit]) -> None:
        self._listener.proven(self._redactor.everywhere(culprits))

    def trial_started(self, number: int, description: str) -> None:
        self._listener.trial_started(number, self._redactor(description))

    def trial_finished(self, number: int, trial: Trial) -> None:
        self._listener.trial_finished(number, self._redactor.everywhere(trial))

    def _keep(self, note: str) -> bool:
        """Keep a note, and return whether it is new."""
        is_new = note not in self.notes
        if is_new:
            self.notes.append(note)
        return is_new
