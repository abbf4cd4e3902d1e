"""Which of the user's files have changed since a stored journal saw them."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Any

from bisect_deps.trials.journal.fingerprint import OVERLOOKED_PREFIX

Entry = dict[str, Any]


@dataclass(frozen=True)
class StoredJournal:
    entries: Sequence[Entry]  # the header first
    last_written_ns: int

    @property
    def is_exact(self) -> bool:
        """Whether it says how trials left each file. The first release stored only the names."""
        return any("left" in entry for entry in self.entries)

    @property
    def has_runs(self) -> bool:
        latest = [entry for entry in self.entries if "seen" in entry or entry.get("fresh")][-1:]
        return any("seen" in entry for entry in latest)

    def edited_files(self, files: Mapping[str, str], collecting: Set[str]) -> set[str]:
        """Return the files that are neither as at the start, nor as we or a trial left them.

        `collecting` holds those that the commands append to.
        """
        changed = differing(self.entries[0].get("files", {}), files)
        written = {path for entry in self.entries for path in entry.get("wrote", [])}
        changed -= written & collecting
        if self._was_killed:  # so nothing says how the last trial left its own files
            changed -= {path for entry in self.entries for path in entry.get("created", [])}
        if not self.is_exact:
            without_digest = written | {path for path in changed if path.startswith(OVERLOOKED_PREFIX)}
            return changed - {path for path in without_digest if self._is_older(path)}
        for entry in self.entries:
            changed -= {path for path, digest in entry.get("left", {}).items() if files.get(path) == digest}
        return changed

    @property
    def _was_killed(self) -> bool:
        states = [entry["running"] for entry in self.entries if "running" in entry]
        return bool(states and states[-1])

    def _is_older(self, path: str) -> bool:
        try:
            return os.stat(path.removeprefix(OVERLOOKED_PREFIX)).st_ctime_ns <= self.last_written_ns
        except OSError:
            return False


def differing(before: Mapping[str, str], after: Mapping[str, str]) -> set[str]:
    return {path for path in before.keys() | after.keys() if before.get(path) != after.get(path)}
