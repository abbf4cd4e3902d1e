"""Every finished run, on disk before the next starts. One JSON object a line, only ever appended to.

A journal is named `SETTINGS-FILES.jsonl`, after the digests of its settings and of the user's files. In format 1, the
first line is the first of these, and the others follow in any order:

    {"format": 1, "files": {path: digest},                  the user's files as they were at the start,
     "settings": {name: digest}}                            and each setting, to name the one that changes
    {"mix": key, "seen": Observation, "no_verdict": bool}   a run
    {"wrote": [paths], "created": [paths],                  files that trials or --apply wrote, those that were new,
     "left": {path: digest}}                                and the content with which the journal still holds
    {"running": bool}                                       trials are under way, or a command has ended them
    {"now": instant}                                        what `now` means until the search ends
    {"finished": true}                                      a search ended: earlier runs without a verdict are void
    {"fresh": true}                                         all earlier runs are void

The first release wrote no `settings`, `created`, `left` or `running`.
"""

from __future__ import annotations

import hashlib
import json
import os
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, fields, replace
from datetime import datetime, timezone
from pathlib import Path
from typing import Any, BinaryIO

from bisect_deps.model.observations import Observation, Stage
from bisect_deps.model.suites import FailedTest, Suite
from bisect_deps.redaction import Redactor
from bisect_deps.trials.journal import reasons
from bisect_deps.trials.journal.fingerprint import (
    CODE_AND_SETTINGS,
    GIT_INDEX_PREFIX,
    OVERLOOKED_PREFIX,
    Fingerprint,
    is_code,
    is_tracked,
)
from bisect_deps.trials.journal.holding import Entry, StoredJournal, differing

FORMAT = 1
_DIGEST_LENGTH = 20
_MOST_COMPARED = 50  # of the newest journals with other settings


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
        self._files_last_seen = self._files_at_start
        self._edited_by_user: set[str] = set()
        self._created_by_trials: set[str] = set()  # in earlier commands
        self._is_running = False
        self.what_changed: str | None = None  # why an earlier journal's runs are of no use, if that is so
        self._stored_runs: defaultdict[str, deque[Entry]] = defaultdict(deque)  # by the mix's key
        self._now: str | None = None
        self.path = self._find_or_start(folder, settings)
        if fresh:
            self.what_changed = None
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
        if not self._is_running:
            self._is_running = True
            _append(self.path, {"running": True})
        edited_before = len(self._edited_by_user)
        self._note_changes()
        if len(self._edited_by_user) > edited_before:  # the run may have seen the edit, which the user may yet undo
            return
        _append(self.path, {"mix": mix, "seen": asdict(self._redactor.everywhere(seen)), "no_verdict": no_verdict})

    def note_writes(self) -> None:
        """Record how the trials left their files, once the last has ended."""
        self._note_changes()
        self._is_running = False
        _append(self.path, {"running": False})

    @contextmanager
    def applying_edits(self) -> Iterator[None]:
        """Take what is written meanwhile for our own edit, after which the journal still holds."""
        with suppress(OSError):  # a journal that cannot be written must not cost the edit
            self._note_changes()
        yield
        with suppress(OSError):
            self._note_changes(is_our_edit=True)

    def forget(self) -> None:
        """Void all runs so far for whoever opens the journal next."""
        _append(self.path, {"fresh": True})

    def finish(self) -> None:
        """Mark the end of a search."""
        _append(self.path, {"finished": True})

    def _current_files(self) -> dict[str, str]:
        return {self._redactor(path): value for path, value in self._fingerprint.take().items()}

    def _note_changes(self, *, is_our_edit: bool = False) -> None:
        """Record the content of the files that have just changed, so that the journal still holds with it.

        Code and settings that were there before are left out: a change to them is the user's edit.
        """
        files = self._current_files()
        changed = differing(self._files_last_seen, files)
        self._files_last_seen = files
        self._edited_by_user |= {path for path in changed if self._is_users_edit(path, is_our_edit=is_our_edit)}
        written = sorted(changed - self._edited_by_user)
        if written:
            created = [path for path in written if not self._was_there(path)]
            _append(self.path, {"wrote": written, "created": created, "left": _digests_of(written, files)})

    def _is_users_edit(self, path: str, *, is_our_edit: bool) -> bool:
        if path.startswith(GIT_INDEX_PREFIX):
            return True
        is_settings = path.endswith(CODE_AND_SETTINGS) and not is_our_edit
        return (is_code(path) or is_settings) and self._was_there(path)

    def _was_there(self, path: str) -> bool:
        if path in self._created_by_trials:
            return False
        return path in self._files_at_start or is_tracked(path.removeprefix(OVERLOOKED_PREFIX))

    def _find_or_start(self, folder: Path, settings: object) -> Path:
        files = self._files_at_start
        collecting = self._fingerprint.collecting_files()
        what_changed = None
        for path in _newest_first(folder, f"{digest(settings)}-*.jsonl"):
            stored = _read_stored(path)
            if not stored:
                continue
            edited = stored.edited_files(files, collecting)
            if not edited:
                _note_files_resumed_with(path, stored, files)
                return path
            if stored.has_runs and not what_changed:
                what_changed = reasons.about_files(edited)
        named = self._redactor.everywhere(reasons.named_settings(settings))
        setting_digests = {name: digest(value) for name, value in named.items()}
        self.what_changed = what_changed or _changed_settings(folder, setting_digests, digest(settings))
        path = folder / f"{digest(settings)}-{digest([FORMAT, files])}.jsonl"
        _append(path, {"format": FORMAT, "files": files, "settings": setting_digests, "left": {}})
        return path

    def _replay(self, entry: Entry) -> None:
        if "seen" in entry:
            self._stored_runs[entry["mix"]].append(entry)
        self._created_by_trials.update(entry.get("created", []))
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


def _newest_first(folder: Path, pattern: str) -> list[Path]:
    return sorted(folder.glob(pattern), key=os.path.getmtime, reverse=True)


def _read_stored(path: Path) -> StoredJournal | None:
    entries = list(_read_entries(path))
    if not entries or entries[0].get("format") != FORMAT:
        return None
    return StoredJournal(entries, path.stat().st_mtime_ns)


def _note_files_resumed_with(path: Path, stored: StoredJournal, files: Mapping[str, str]) -> None:
    """Store the digests that a killed command or the first release left open, so that a later edit shows."""
    _append(path, {"left": _digests_of(differing(stored.entries[0].get("files", {}), files), files)})


def _digests_of(paths: Iterable[str], files: Mapping[str, str]) -> dict[str, str | None]:
    """A file that is gone, or is as git has it, has None."""
    return {path: files.get(path) for path in sorted(paths)}


def _changed_settings(folder: Path, settings: Mapping[str, str], settings_digest: str) -> str | None:
    """Name the settings that differ from those of the newest journal of the same command in the same folder."""
    for path in _newest_first(folder, "*.jsonl")[:_MOST_COMPARED]:
        with suppress(OSError):  # in a shared folder, it may be another user's
            before = next(_read_entries(path), {}).get("settings", {})
            if reasons.is_same_work(before, settings) and not path.name.startswith(settings_digest):
                stored = _read_stored(path)
                if stored and stored.has_runs:
                    return reasons.about_settings(before, settings)
    return None


def _read_entries(path: Path) -> Iterator[Entry]:
    with path.open("rb") as stream:
        for line in stream:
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
