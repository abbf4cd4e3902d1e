"""Every finished run, on disk before the next starts. One JSON object a line, only ever appended to.

A journal is named `SETTINGS-FILES.jsonl`, after the digests of its settings and of the user's files. In format 1, the
first line is the first of these, and the others follow in any order:

    {"format": 1, "files": {path: digest}}                  the user's files as they were at the start
    {"mix": key, "seen": Observation, "no_verdict": bool}   a run
    {"wrote": [paths]}                                      files that trials wrote, which are free to differ
    {"now": instant}                                        what `now` means until the search ends
    {"finished": true}                                      a search ended: earlier runs without a verdict are void
    {"fresh": true}                                         all earlier runs are void
"""

from __future__ import annotations

import hashlib
import json
import os
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping
from dataclasses import asdict, fields, replace
from datetime import datetime, timezone
from pathlib import Path
from typing import Any, BinaryIO

from bisect_deps.model.observations import Observation, Stage
from bisect_deps.model.suites import FailedTest, Suite
from bisect_deps.redaction import Redactor
from bisect_deps.trials.journal.fingerprint import GIT_INDEX_PREFIX, Fingerprint, is_code, is_tracked

FORMAT = 1
_DIGEST_LENGTH = 20
Entry = dict[str, Any]


def digest(value: object) -> str:
    """Return a short hash of a value. Stored journals are found by it, so it must never change."""
    text = json.dumps(value, sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:_DIGEST_LENGTH]


class Journal:
    def __init__(
        self, folder: Path, settings: object, fingerprint: Fingerprint, redactor: Redactor, *, fresh: bool
    ) -> None:
        """Continue the newest journal in `folder` that still holds, or start one.

        `settings` holds whatever changes a verdict, other than the mix and the fingerprint's files.
        """
        folder.mkdir(parents=True, exist_ok=True)
        self._fingerprint = fingerprint
        self._redactor = redactor
        self._files_at_start = self._current_files()
        self._written_by_trials: set[str] = set()
        self._stored_runs: defaultdict[str, deque[Entry]] = defaultdict(deque)  # by the mix's key
        self._now: str | None = None
        self.path = self._find_or_start(folder, digest(settings))
        if fresh:
            self.forget()
        for entry in _read_entries(self.path):
            self._replay(entry)

    def now(self) -> datetime:
        """Return the time, frozen until the search ends, so that a resumed search sees the same `now`."""
        if not self._now:
            self._now = datetime.now(timezone.utc).isoformat()
            _append(self.path, {"now": self._now})
        return datetime.fromisoformat(self._now)

    def take(self, mix: str) -> Observation | None:
        """Return the next stored run of this mix. Each is handed out once, so a repeat is a real repeat."""
        runs = self._stored_runs[mix]
        if not runs:
            return None
        return _observation_from(runs.popleft()["seen"])

    def record(self, mix: str, seen: Observation, *, no_verdict: bool) -> None:
        """Store a run. One with `no_verdict` is reused only until the search ends."""
        self.note_writes()
        _append(self.path, {"mix": mix, "seen": asdict(self._redactor.everywhere(seen)), "no_verdict": no_verdict})

    def note_writes(self) -> None:
        """Record the files that changed since the start as the trials' output, so that the journal still holds.

        Code that was there before is left out: a change to it is the user's edit.
        """
        changed = _differing(self._files_at_start, self._current_files()) - self._written_by_trials
        written = {path for path in changed if not self._was_code(path)}
        if written:
            self._written_by_trials |= written
            _append(self.path, {"wrote": sorted(written)})

    def forget(self) -> None:
        """Void all runs so far for whoever opens the journal next."""
        _append(self.path, {"fresh": True})

    def finish(self) -> None:
        """Mark the end of a search."""
        _append(self.path, {"finished": True})

    def _current_files(self) -> dict[str, str]:
        return {self._redactor(path): value for path, value in self._fingerprint.take().items()}

    def _find_or_start(self, folder: Path, settings_digest: str) -> Path:
        newest_first = sorted(folder.glob(f"{settings_digest}-*.jsonl"), key=os.path.getmtime, reverse=True)
        for path in newest_first:
            if self._still_holds(path):
                return path
        files_digest = digest([FORMAT, self._files_at_start])
        path = folder / f"{settings_digest}-{files_digest}.jsonl"
        _append(path, {"format": FORMAT, "files": self._files_at_start})
        return path

    def _still_holds(self, path: Path) -> bool:
        """Whether the user's files are as that journal saw them, other than those that its trials wrote."""
        entries = list(_read_entries(path))
        if not entries or entries[0].get("format") != FORMAT:
            return False
        changed = _differing(entries[0].get("files", {}), self._files_at_start)
        for entry in entries:
            changed.difference_update(entry.get("wrote", []))
        return not changed

    def _replay(self, entry: Entry) -> None:
        if "seen" in entry:
            self._stored_runs[entry["mix"]].append(entry)
        if "now" in entry:
            self._now = entry["now"]
        if entry.get("fresh"):
            self._stored_runs.clear()
            self._now = None
        if entry.get("finished"):
            self._drop_runs_without_verdict()  # the machine may be well again
            self._now = None

    def _drop_runs_without_verdict(self) -> None:
        for mix, runs in self._stored_runs.items():
            self._stored_runs[mix] = deque(run for run in runs if not run.get("no_verdict"))

    def _was_code(self, path: str) -> bool:
        if path.startswith(GIT_INDEX_PREFIX):
            return True
        return is_code(path) and (path in self._files_at_start or is_tracked(path))


def _read_entries(path: Path) -> Iterator[Entry]:
    for line in path.read_bytes().splitlines():
        try:
            entry = json.loads(line)
        except ValueError:
            continue  # torn by a kill
        if isinstance(entry, dict):
            yield entry


def _append(path: Path, entry: Entry) -> None:
    """Add a line, and wait until it is on the disk."""
    data = json.dumps(entry).encode() + b"\n"
    with path.open("ab+", buffering=0) as stream:
        if _ends_in_torn_line(stream):
            data = b"\n" + data
        while data:  # an unbuffered write may take only a part
            written = stream.write(data)
            data = data[written:]
        os.fsync(stream.fileno())


def _ends_in_torn_line(stream: BinaryIO) -> bool:
    size = stream.seek(0, os.SEEK_END)
    return size > 0 and os.pread(stream.fileno(), 1, size - 1) != b"\n"


def _observation_from(stored: Mapping[str, Any]) -> Observation:
    """Rebuild an observation. Another release may have stored more fields than we know, or fewer."""
    values = _known_fields(Observation, stored)
    values["stage"] = Stage(stored["stage"])
    if suite := stored.get("suite"):
        failed = [FailedTest(**_known_fields(FailedTest, test)) for test in suite["failed"]]
        values["suite"] = replace(Suite(**_known_fields(Suite, suite)), failed=failed)
    return Observation(**values)


def _known_fields(kind: type[Observation | Suite | FailedTest], stored: Mapping[str, Any]) -> dict[str, Any]:
    return {field.name: stored[field.name] for field in fields(kind) if field.name in stored}


def _differing(before: Mapping[str, str], after: Mapping[str, str]) -> set[str]:
    return {path for path in before.keys() | after.keys() if before.get(path) != after.get(path)}
