"""What a run of uv gave, and whether its failure says anything about the packages."""

from __future__ import annotations

import re
from dataclasses import dataclass

from bisect_deps.model.errors import BisectError

_FULL_DISK_EXCERPT = 1500  # characters, from the end of the message

_LOG_LINE = re.compile(r"^(DEBUG|TRACE|INFO|WARN) .*\n?", re.MULTILINE)
_FAILED_BUILD = re.compile(r"Failed to (?:download and )?build `([^`]+)`")
_BUILD_OUTPUT_HEADING = re.compile(r"\n\s*\[std(?:out|err)\]")

_FULL_DISK = re.compile(r"No space left on device|Disk quota exceeded|File too large")
# What we call each other fault that is not the packages', and how uv words it. The first that matches stands.
_FAULTS = {
    "the index refused the login": (
        r"40[13] (Unauthorized|Forbidden)",
        "Missing credentials",
        "lack of valid authentication",
    ),
    "a file does not match the hash that the lock records": ("Hash mismatch",),
    "the index cannot be reached": (
        "Failed to fetch",
        "Request failed after",
        "error sending request",
        "HTTP status server error",
        r"HTTP status client error \((408|429)",  # a timeout, or too many requests
        "[Tt]imed out",
        "network timeout",
        "dns error",
        "Network connectivity is disabled",
        "network was disabled",
        "error decoding response",
        "Failed to read `--find-links`",
        "Git operation failed",
    ),
    "uv could not work": ("Permission denied", "Read-only file system", "unexpected argument", "invalid value"),
}


@dataclass(frozen=True)
class Reply:
    """What one run of uv gave."""

    ok: bool
    stdout: str
    log: str  # all of stderr

    @property
    def message(self) -> str:
        """What uv told the user, from its first error on, without the verbose log."""
        text = _LOG_LINE.sub("", self.log)
        if "error: " in text:
            text = text[text.index("error: ") :]
        return text.strip()

    @property
    def failed_build(self) -> str | None:
        """The requirement whose build backend failed, as uv spells it."""
        match = _FAILED_BUILD.search(self.message)
        if match and "build backend" in self.message.lower():
            return match[1]
        return None


def raise_if_not_a_verdict(reply: Reply) -> None:
    """Raise if the failure says nothing about the packages."""
    if _FULL_DISK.search(reply.message):
        raise BisectError(f"the disk is full:\n{reply.message[-_FULL_DISK_EXCERPT:]}")
    # A build may print any of the other phrases about work of its own, and then it is the build that failed.
    own_words = _BUILD_OUTPUT_HEADING.split(reply.message)[0]
    for fault, phrases in _FAULTS.items():
        if any(re.search(phrase, own_words) for phrase in phrases):
            raise BisectError(f"{fault}:\n{own_words}")
