"""Why a release broke the canary. Field names are the JSON keys, and both are public."""

from __future__ import annotations

from dataclasses import dataclass


def short(commit: str) -> str:
    return commit[:10]


@dataclass(frozen=True)
class Hunk:
    """A difference between the last good release and the next, which may be the cause."""

    file: str  # relative to site-packages
    diff: str  # a unified diff's hunks, with no file header. For native code and data, what came (+) and went (-)
    reason: str  # why it stands out, as a phrase: "`clean` has another default, and the canary calls it"
    is_weak: bool = False  # it is only near the failure, and the error does not point at it


@dataclass(frozen=True)
class Moved:
    """Where a name that the failure misses seems to be now."""

    name: str
    now: str


@dataclass(frozen=True)
class ChangelogEntry:
    file: str  # as the wheel or the sdist names it
    text: str


@dataclass(frozen=True)
class Commit:
    """The commit of the culprit's repository at which the canary starts to fail."""

    sha: str
    subject: str
    url: str | None
