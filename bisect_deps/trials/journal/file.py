"""Every finished run, on disk before the next starts. One JSON object a line, only ever appended to.

Format 1: {"format": 1, "files": {...}} opens the file. Then, in any order: {"mix": key, "seen": Observation,
"no_verdict": bool}, {"wrote": [paths]}, {"now": instant}, {"finished": true} and {"fresh": true}.
"""

from __future__ import annotations

import hashlib
import json
import os
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping
from dataclasses import asdict, fields
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from bisect_deps.model.observations import Observation, Stage
from bisect_deps.redaction import Redactor
from bisect_deps.trials.journal.fingerprint import Fingerprint, is_code, is_tracked

FORMAT = 1
Entry = dict[str, Any]


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:20]


def entries_of(path: Path) -> Iterator[Entry]:
    for line in path.read_bytes().splitlines():
        try:
            entry = json.loads(line)
        except ValueError:
            continue  # torn by a kill
        if isinstance(entry, dict):
            yield entry


class Journal:
    def __init__(self, folder: Path, settings: object, fingerprint: Fingerprint, redactor: Redactor, fresh: bool):
        """`settings` holds whatever else changes a verdict."""
        folder.mkdir(parents=True, exist_ok=True)
        self._fingerprint, self._redactor = fingerprint, redactor
        self._files = self._take()
        self._wrote: set[str] = set()
        self._runs: defaultdict[str, deque[Entry]] = defaultdict(deque)
        self._now: str | None = None
        key = digest(settings)
        newest_first = sorted(folder.glob(f"{key}-*.jsonl"), key=os.path.getmtime, reverse=True)
        earlier = next((path for path in newest_first if self._continues(path)), None)
        self.path = earlier or folder / f"{key}-{digest([FORMAT, self._files])}.jsonl"
        if not earlier:
            self._append({"format": FORMAT, "files": self._files})
        if fresh:
            self.forget()
        for entry in entries_of(self.path):
            self._replay(entry)

    def _take(self) -> dict[str, str]:
        return {self._redactor(path): value for path, value in self._fingerprint.take().items()}

    def _continues(self, path: Path) -> bool:
        entries = list(entries_of(path))
        if not entries or entries[0].get("format") != FORMAT:
            return False
        written = {file for entry in entries for file in entry.get("wrote", [])}
        return _differing(entries[0].get("files", {}), self._files) <= written

    def _replay(self, entry: Entry) -> None:
        if "seen" in entry:
            self._runs[entry["mix"]].append(entry)
        if entry.get("fresh"):
            self._runs.clear()
        if entry.get("finished"):  # the machine may be well again
            for key, runs in self._runs.items():
                self._runs[key] = deque(run for run in runs if not run.get("no_verdict"))
        self._now = None if entry.get("finished") or entry.get("fresh") else entry.get("now", self._now)

    def _append(self, entry: Entry) -> None:
        with self.path.open("ab+", buffering=0) as stream:
            size = stream.seek(0, os.SEEK_END)
            torn = size and os.pread(stream.fileno(), 1, size - 1) != b"\n"
            line = b"\n" * bool(torn) + json.dumps(entry).encode() + b"\n"
            while line:
                line = line[stream.write(line) :]
            os.fsync(stream.fileno())

    def now(self) -> datetime:
        """Frozen until the search ends, so that a resumed one sees the same `now`."""
        if not self._now:
            self._now = datetime.now(timezone.utc).isoformat()
            self._append({"now": self._now})
        return datetime.fromisoformat(self._now)

    def take(self, mix: str) -> Observation | None:
        """The next stored run of this mix. Each is handed out once, so a repeat is a real repeat."""
        if not self._runs[mix]:
            return None
        seen = self._runs[mix].popleft()["seen"]
        known = {each.name: seen[each.name] for each in fields(Observation) if each.name in seen}
        return Observation(**{**known, "stage": Stage(seen["stage"])})

    def record(self, mix: str, seen: Observation, no_verdict: bool) -> None:
        self.note_writes()
        self._append({"mix": mix, "seen": asdict(self._redactor.everywhere(seen)), "no_verdict": no_verdict})

    def note_writes(self) -> None:
        """Files that changed while trials ran are their output. Code that was there before is the user's edit."""
        changed = _differing(self._files, self._take()) - self._wrote
        wrote = {path for path in changed if not self._was_code(path)}
        if wrote:
            self._wrote |= wrote
            self._append({"wrote": sorted(wrote)})

    def _was_code(self, path: str) -> bool:
        return path.startswith("git index of ") or (is_code(path) and (path in self._files or is_tracked(path)))

    def forget(self) -> None:
        self._append({"fresh": True})

    def finish(self) -> None:
        self._append({"finished": True})


def _differing(before: Mapping[str, str], after: Mapping[str, str]) -> set[str]:
    return {path for path in before.keys() | after.keys() if before.get(path) != after.get(path)}
