"""What a run of uv gave, and whether its failure says anything about the packages."""

from __future__ import annotations

import re
from dataclasses import dataclass

from bisect_deps.model.errors import BisectError

_FULL_DISK_EXCERPT = 1500  # characters, from the end of the message

_LOG_LINE = re.compile(r"^(DEBUG|TRACE|INFO|WARN) .*\n?", re.MULTILINE)
_FAILED_BUILD = re.compile(r"Failed to (?:download and )?build `([^`]+)`")
_BUILD_OUTPUT_HEADING = re.compile(r"\n[ \t]*\[std(?:out|err)\]")
_FAILED_DOWNLOAD = re.compile(r"Failed to (?:download|download and build|read) `([\w.-]+)==([^`\s]+)`")
_INVALID_FORMAT = re.compile(r"The structure of `([\w.-]+)` \(v([^)\s]+)\) was invalid")  # met in resolving
_UNREADABLE_ARCHIVE = re.compile(
    r"Failed to extract archive|Failed to unzip|Failed to read from zip|Invalid (?:zip|tar) file"
)
_WITHHELD_FILE = re.compile(r"HTTP status client error \((403|404|410|451) ")

_FULL_DISK = re.compile(r"No space left on device|Disk quota exceeded|File too large")
_LOGIN_REFUSED = "the index refused the login"
_UNREACHABLE = "the index cannot be reached"
# What we call each other fault that is not the packages', and how uv words it. The first that matches stands.
_FAULTS = {
    _LOGIN_REFUSED: (
        r"40[13] (Unauthorized|Forbidden)",
        "Missing credentials",
        "lack of valid authentication",
    ),
    "a file does not match the hash that the lock or the index records": ("Hash mismatch", "Size mismatch"),
    _UNREACHABLE: (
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

LOGIN_ADVICE = "Give a valid login for the index, in its URL or in ~/.netrc."
NETWORK_ADVICE = "Check the address, the network and any proxy, and run the command again."
_ADVICE = {_LOGIN_REFUSED: LOGIN_ADVICE, _UNREACHABLE: NETWORK_ADVICE}
_DISK_ADVICE = "Make room (`bisect-deps cache --clear`, `uv cache prune`), and run the command again."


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
    def own_words(self) -> str:
        """The message without a build's output, in which any of uv's phrases may be about the build's own work."""
        return _BUILD_OUTPUT_HEADING.split(self.message)[0].rstrip()

    @property
    def failed_download(self) -> tuple[str, str] | None:
        """The name and version whose file was at fault. Within a build, that is a tool's."""
        found: list[tuple[str, str]] = _FAILED_DOWNLOAD.findall(self.own_words)
        found += _INVALID_FORMAT.findall(self.own_words)
        return found[-1] if found else None

    @property
    def is_unreadable_archive(self) -> bool:
        return not self.ok and bool(_UNREADABLE_ARCHIVE.search(self.own_words))

    @property
    def withheld_with(self) -> int | None:
        """The HTTP status with which a server declined to send a release's file."""
        match = _WITHHELD_FILE.search(self.own_words)
        if match and self.failed_download:
            return int(match[1])
        return None

    @property
    def failed_build(self) -> str | None:
        """The requirement whose build backend failed, as uv spells it."""
        match = _FAILED_BUILD.search(self.message)
        if match and "build backend" in self.message.lower():
            return match[1]
        return None


class NotAVerdict(BisectError):
    """uv failed through no fault of the packages."""

    def __init__(self, message: str, reply: Reply | None = None) -> None:
        super().__init__(message)
        self.reply = reply


def raise_if_not_a_verdict(reply: Reply) -> None:
    """Raise if the failure says nothing about the packages."""
    if _FULL_DISK.search(reply.message):
        raise BisectError(f"the disk is full:\n{reply.message[-_FULL_DISK_EXCERPT:]}\n{_DISK_ADVICE}")
    own_words = reply.own_words
    for fault, phrases in _FAULTS.items():
        if any(re.search(phrase, own_words) for phrase in phrases):
            advice = _ADVICE.get(fault, "")
            raise NotAVerdict(f"{fault}:\n{own_words}\n{advice}".rstrip(), reply)
