"""The one module that starts uv, and the other tools that resolve."""

from __future__ import annotations

import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timezone
from functools import cached_property
from pathlib import Path

from uv import find_uv_bin

from bisect_deps.index.access import Access
from bisect_deps.index.handing_on import Table, combine
from bisect_deps.index.once import Once
from bisect_deps.index.process_tree import kill_with_descendants
from bisect_deps.index.replies import Reply, raise_if_not_a_verdict
from bisect_deps.index.tether import tethered
from bisect_deps.index.uv_config import IndexEntries, as_toml, binary_settings
from bisect_deps.model.binaries import ALL, Binaries
from bisect_deps.model.errors import BisectError
from bisect_deps.model.packages import Indexes

_INTERRUPTED = 130  # uv's exit code after Ctrl-C
_TIMEOUT = 1800  # seconds, for a resolution in a project's folder
_DIRECT_REQUIREMENT = re.compile(r"^(-e |file:)| @ ", re.MULTILINE)


def timestamp(instant: datetime) -> str:
    """Format an instant for uv, in UTC. uv would read a bare date in the local time zone."""
    return instant.astimezone(timezone.utc).isoformat().replace("+00:00", "Z")


class Uv:
    """Runs uv with the user's settings, less those that would change versions. Threads may share it."""

    def __init__(self, access: Access) -> None:
        self.access = access
        self.executable = find_uv_bin()  # here, since it is not safe to look for it from several threads at once
        self.undated: set[str] = set()  # packages whose index gives no upload times, which no instant may cut off
        self._running: set[subprocess.Popen[str]] = set()
        self.closed = False
        self.refuses_builds = False  # uv still asks an editable project, which is the user's own, for its needs
        self.ask_for_login = Once(self._ask_for_login)  # every file of an index asks about the same URL

    def run(
        self,
        arguments: Sequence[str | Path],
        indexes: Indexes | None = None,
        stdin: str = "",
        folder: Path | None = None,
        settings: Table | None = None,
        *,
        logins_of: Sequence[Indexes] = (),
    ) -> Reply:
        """Run uv. Raise if it fails through no fault of the packages: an outage, a refused login or a full disk.

        `settings` are as in a uv.toml, and outrank the user's.
        """
        command = [self.executable, *map(str, arguments)]
        environ = {**self.access.environ, "NO_COLOR": "1", "UV_NO_WRAP": "1"}
        environ.pop("VIRTUAL_ENV", None)
        settings = combine(settings or {}, self.access.for_uv)
        environ.pop("RUST_LOG", None)  # it outranks --verbose, whose log shows the build tools
        if indexes:
            # An install does not merge: uv would pass over a refused login in silence, and take a public namesake.
            if command[1:3] == ["pip", "compile"] and indexes.merged:
                indexes = replace(indexes, last_resorts=())  # they give no upload times, and would undate the rest
                settings["index-strategy"] = "unsafe-best-match"
            entries = IndexEntries(self.access)
            entries.add_all(indexes, lambda: self.default_index)
            for other in logins_of:
                entries.add_logins(other)
            settings |= {"index": entries.entries, "pip": self._binary_settings(indexes, stdin)}
            environ |= entries.variables
            command += self._index_options(indexes)
            if command[1] == "pip":
                command += self._torch_options(indexes)
        with tempfile.NamedTemporaryFile("w", encoding="utf-8", prefix="bisect-deps-", suffix=".toml") as config:
            config.write(as_toml(settings))
            config.flush()
            reply = self._execute([*command, "--config-file", config.name], environ, stdin, folder)
        if not reply.ok and Path(config.name).name in reply.message:
            raise BisectError(
                f"uv refuses one of your settings for it:\n{reply.message}\n"
                "Correct that setting in uv.toml, or under [tool.uv] in pyproject.toml."
            )
        if not reply.ok:
            raise_if_not_a_verdict(reply)
        return reply

    def run_with_settings(self, arguments: Sequence[str], folder: Path, environ: Mapping[str, str]) -> Reply:
        """Run uv as the user would in this folder: it reads its own settings. Raise as `run` does."""
        reply = self.run_program([self.executable, *arguments], folder, {**environ, "UV_NO_WRAP": "1"})
        if not reply.ok:
            raise_if_not_a_verdict(reply)
        return reply

    def run_program(self, command: Sequence[str], folder: Path, environ: Mapping[str, str]) -> Reply:
        """Run any program, with no input. `close` ends it too."""
        return self._execute(command, {**environ, "NO_COLOR": "1"}, "", folder)

    def run_or_raise(self, arguments: Sequence[str | Path], purpose: str) -> str:
        """Run uv and return its output. Raise "cannot <purpose>" if it fails."""
        reply = self.run(arguments)
        if not reply.ok:
            raise BisectError(f"cannot {purpose}: {reply.message.removeprefix('error: ')}")
        return reply.stdout

    @cached_property
    def default_index(self) -> str:
        """The URL of the index that uv uses when none is set."""
        output = self.run_or_raise(
            ["pip", "compile", "-", "--emit-index-url", "--no-header", "-p", sys.executable], "ask uv"
        )
        return output.split()[1]  # --index-url URL

    def close(self) -> None:
        """End every run, with the builds that it started, and refuse new ones."""
        self.closed = True
        for process in list(self._running):
            kill_with_descendants(process)

    def _ask_for_login(self, url: str) -> Reply:
        return self.run(["auth", "helper", "--protocol", "bazel", "get", "--offline"], stdin=json.dumps({"uri": url}))

    def _binary_settings(self, indexes: Indexes, requirements: str) -> dict[str, list[str]]:
        if self.refuses_builds:
            return binary_settings(Binaries(only_binary=frozenset([ALL])))
        binaries = self.access.binaries_for(indexes)
        if _DIRECT_REQUIREMENT.search(requirements):  # as in pip, a folder or a repository is built all the same
            binaries = replace(binaries, only_binary=binaries.only_binary - {ALL})
        return binary_settings(binaries)

    def _index_options(self, indexes: Indexes) -> list[str]:
        options = []
        if indexes.no_index:
            options.append("--no-index")
        for link in indexes.find_links:
            url = link if "://" in link else Path(link).as_uri()  # uv would split a path at its spaces
            options.append(f"--find-links={url}")
        return options

    def _torch_options(self, indexes: Indexes) -> list[str]:
        if self.access.torch_backend and not indexes.exclusive and not indexes.no_index:
            return ["--torch-backend", self.access.torch_backend]
        return []

    def _execute(self, command: Sequence[str], environ: Mapping[str, str], stdin: str, folder: Path | None) -> Reply:
        if self.closed:
            raise BisectError("stopped")
        program = Path(command[0]).name
        timeout = _TIMEOUT if folder else None  # an install may build for hours
        # The log goes to a file, because a build may leave a daemon behind that keeps a pipe open.
        with tempfile.TemporaryFile("w+", errors="replace") as log, tethered() as mark:
            process = subprocess.Popen(
                command,
                cwd=folder,
                env={**environ, **mark},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                errors="replace",
            )
            self._running.add(process)
            try:
                stdout, _ = process.communicate(stdin, timeout)
            except subprocess.TimeoutExpired:
                raise BisectError(
                    f"{program} did not finish within {_TIMEOUT // 60} minutes; "
                    "look for a stalled download or build, and run the command again"
                ) from None
            finally:
                kill_with_descendants(process)
                self._running.discard(process)
            if process.returncode < 0 or process.returncode == _INTERRUPTED:
                raise BisectError(
                    f"{program} was ended by a signal ({abs(process.returncode)}); "
                    "check that memory did not run out, and run the command again"
                )
            log.seek(0)
            return Reply(ok=process.returncode == 0, stdout=stdout, log=log.read())
