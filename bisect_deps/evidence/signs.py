"""What a failed run shows when its error says little: where it stopped, and the changed files that it opened."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache

from bisect_deps.evidence.failures import Frame
from bisect_deps.evidence.failures.stacks import Dump, dumps_in
from bisect_deps.evidence.listings import Listing
from bisect_deps.evidence.runs import FailedRun, RunWithFiles
from bisect_deps.evidence.suspects import Evidence, Suspect

LIBRARY_FILE = re.compile(r"\.(?:so[.\d]*|dylib|pyd)$")
_QUOTED = re.compile(r""""([^"\n]*)"|'([^'\n]*)'""")
_DEATH = re.compile(r"(?i)signal|SIG(?:SEGV|ABRT|BUS|ILL|FPE)|crash|died|terminated|-(?:6|11)\b|\b13[49]\b")
_LAST_ORDINARY_EXIT_CODE = 128  # a shell reports a signal as a higher one
_SHORTEST_PHRASE = 6
_MOST_PHRASES = 100
_MOST_BYTES_COMPARED = 2 << 20


def dumps(evidence: Evidence) -> list[Dump]:
    """Return the failed run's dumps, less those that stopped where one of GOOD's did: a test may crash on purpose."""
    observation = evidence.failed.observation
    if observation is None or observation.exit_code == 0:
        return []
    usual = [_place_of(dump) for dump in _dumps_of(evidence.good)]
    found = _dumps_in(observation.output)
    if not _failed_otherwise(evidence.failed):
        found = _dumps_in(observation.stacks) + found
    return [dump for dump in found if _place_of(dump) not in usual]


def _failed_otherwise(failed: FailedRun) -> bool:
    """Whether an exception ended the run that has nothing to do with a process that died."""
    exit_code = failed.observation.exit_code if failed.observation else None
    if exit_code is None or not 0 < exit_code <= _LAST_ORDINARY_EXIT_CODE:
        return False
    return bool(failed.last_frames) and not _DEATH.search(failed.message)


def stopped_frames(evidence: Evidence) -> list[Frame]:
    return [frame for dump in dumps(evidence) for frame in dump.last_frames]


def stacked_frames(evidence: Evidence) -> set[Frame]:
    return {frame for dump in dumps(evidence) for thread in dump.threads for frame in thread.frames}


def _dumps_of(run: RunWithFiles) -> list[Dump]:
    if run.observation is None:
        return []
    return _dumps_in(run.observation.stacks) + _dumps_in(run.output)


_dumps_in = lru_cache(maxsize=8)(dumps_in)  # every rule asks, for every change


def _place_of(dump: Dump) -> list[str]:
    return ["/".join(frame.file.split("/")[-2:]) for frame in dump.last_frames]


def changed_data(suspect: Suspect, evidence: Evidence) -> Iterator[str]:
    """Yield its data files that were opened, and that differ between the sides."""
    return (path for path in _opened(suspect, evidence) if not LIBRARY_FILE.search(path) and _differs(suspect, path))


def changed_libraries(suspect: Suspect, evidence: Evidence) -> Iterator[str]:
    """Yield its shared libraries that were opened, and that differ between the sides."""
    return (path for path in _opened(suspect, evidence) if LIBRARY_FILE.search(path) and _differs(suspect, path))


def changed_phrase(suspect: Suspect, evidence: Evidence) -> tuple[str, str] | None:
    """Return an opened data file, and words that the error or the canary quotes and only one side's file holds."""
    phrases = quoted_in(f"{evidence.failed.message}\n{evidence.canary_source}")
    for path in changed_data(suspect, evidence):
        before, after = _start_of(suspect.before, path), _start_of(suspect.after, path)
        if before is None or after is None:
            continue
        for phrase in phrases:
            encoded = phrase.encode(errors="replace")
            if (encoded in before) != (encoded in after):
                return path, phrase
    return None


def loaded_plugin(suspect: Suspect, evidence: Evidence) -> str | None:
    """Return a module of its own that either run loaded through an entry point."""
    for run in evidence.failed, evidence.good:
        for module in run.observation.plugins if run.observation else ():
            if suspect.owns_any([module]):
                return module
    return None


def _opened(suspect: Suspect, evidence: Evidence) -> list[str]:
    """Return its files that the failed run opened, and those which GOOD opened and BAD lacks."""
    opened = _opened_by(evidence.failed, suspect.after)
    still_there = suspect.after.files if suspect.after else ()
    return opened + [path for path in _opened_by(evidence.good, suspect.before) if path not in still_there]


def _opened_by(run: RunWithFiles, listing: Listing | None) -> list[str]:
    if run.observation is None or listing is None:
        return []
    return [path for path in run.observation.opened if path in listing.files]


def _differs(suspect: Suspect, path: str) -> bool:
    return _start_of(suspect.before, path) != _start_of(suspect.after, path)


def _start_of(listing: Listing | None, path: str) -> bytes | None:
    if listing is None or path not in listing.files:
        return None
    return listing.read(path, _MOST_BYTES_COMPARED)


def quoted_in(text: str) -> list[str]:
    quoted = dict.fromkeys(double or single for double, single in _QUOTED.findall(text))
    return [phrase for phrase in quoted if len(phrase) >= _SHORTEST_PHRASE][:_MOST_PHRASES]
