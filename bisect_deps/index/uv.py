"""The one module that starts uv."""

from __future__ import annotations

import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timezone
from functools import cached_property
from pathlib import Path

from uv import find_uv_bin

from bisect_deps.index.access import Access
from bisect_deps.model.errors import BisectError
from bisect_deps.model.packages import Indexes

_LOG_LINE = re.compile(r"^(DEBUG|TRACE|INFO|WARN) .*\n?", re.MULTILINE)
_FULL = r"No space left on device|Disk quota exceeded|File too large"
_LOGIN = r"\(?40[13] (Unauthorized|Forbidden)|Missing credentials|lack of valid authentication"
_OUTAGE = (
    r"Failed to fetch|Request failed after|error sending request|HTTP status (server error|client error \(4(08|29))"
    r"|[Tt]imed out|network timeout|dns error|Network connectivity is disabled|network was disabled"
    r"|error decoding response|Failed to read `--find-links`|Git operation failed"
)


def timestamp(instant: datetime) -> str:
    """uv reads a bare date in the local time zone, so it is always given UTC."""
    return instant.astimezone(timezone.utc).isoformat().replace("+00:00", "Z")


@dataclass(frozen=True)
class Reply:
    ok: bool
    stdout: str
    log: str

    @property
    def message(self) -> str:
        text = _LOG_LINE.sub("", self.log)
        return text[max(text.find("error: "), 0) :].strip()

    @property
    def failed_build(self) -> str | None:
        """What uv could not build, as it spells it."""
        match = re.search(r"Failed to (?:download and )?build `([^`]+)`", self.message)
        return match[1] if match and "build backend" in self.message.lower() else None


class Uv:
    def __init__(self, access: Access) -> None:
        self.access = access
        self.executable = find_uv_bin()  # here, since it is not safe to look for it from several threads at once
        self._running: set[subprocess.Popen[str]] = set()
        self._closed = False
        self.undated: set[str] = set()  # packages whose index gives no upload times, which no instant may cut off

    def run(self, arguments: Sequence[str | Path], indexes: Indexes | None = None, stdin: str = "") -> Reply:
        """Raises when the fault is not the packages': an outage, a refused login or a full disk."""
        environ = {**self.access.environ, "NO_COLOR": "1", "UV_NO_WRAP": "1"}
        environ.pop("VIRTUAL_ENV", None)
        options = [] if "--config-file" in arguments else ["--no-config"]
        if indexes:
            # URLs may hold passwords, so they stay off the command line.
            environ.update({"UV_DEFAULT_INDEX": indexes.index_url} if indexes.index_url else {})
            environ.update({"UV_INDEX": " ".join(indexes.extra_index_urls)} if indexes.extra_index_urls else {})
            options += ["--no-index"] * indexes.no_index
            options += [f"--find-links={link if '://' in link else Path(link).as_uri()}" for link in indexes.find_links]
            if self.access.torch_backend and not (indexes.exclusive or indexes.no_index):
                options += ["--torch-backend", self.access.torch_backend]
        if self._closed:
            raise BisectError("stopped")
        # A file, because a build may leave a daemon behind that keeps a pipe open.
        with tempfile.TemporaryFile("w+", errors="replace") as log:
            command = [self.executable, *map(str, arguments), *options]
            process = subprocess.Popen(command, env=environ, stdin=-1, stdout=-1, stderr=log, text=True)
            self._running.add(process)
            try:
                stdout, _ = process.communicate(stdin)
            finally:
                process.kill()
                process.wait()
                self._running.discard(process)
            log.seek(0)
            reply = Reply(process.returncode == 0, stdout, log.read())
        if process.returncode < 0 or process.returncode == 130:
            raise BisectError(f"uv was ended by a signal ({abs(process.returncode)})")
        if not reply.ok:
            _raise_if_not_a_verdict(reply)
        return reply

    def must(self, arguments: Sequence[str | Path], purpose: str) -> str:
        reply = self.run(arguments)
        if not reply.ok:
            raise BisectError(f"cannot {purpose}: {reply.message.removeprefix('error: ')}")
        return reply.stdout

    @cached_property
    def default_index(self) -> str:
        shown = self.must(["pip", "compile", "-", "--emit-index-url", "--no-header", "-p", sys.executable], "ask uv")
        return shown.split()[1]

    def close(self) -> None:
        self._closed = True
        for process in list(self._running):
            process.kill()
            process.wait()


def _raise_if_not_a_verdict(reply: Reply) -> None:
    own_words = re.split(r"\n\s*\[std(?:out|err)\]", reply.message)[0]  # without a build's output
    if re.search(_FULL, reply.message):
        raise BisectError(f"the disk is full:\n{reply.message[-1500:]}")
    if re.search(_LOGIN, own_words):
        raise BisectError(f"the index refused the login:\n{own_words}")
    if re.search("Hash mismatch", own_words):
        raise BisectError(f"a file does not match the hash that the lock records:\n{own_words}")
    if re.search(_OUTAGE, own_words):
        raise BisectError(f"the index cannot be reached:\n{own_words}")
    if re.search(r"Permission denied|Read-only file system|unexpected argument|invalid value", own_words):
        raise BisectError(f"uv could not work:\n{own_words}")
