"""The one module that starts the canary."""

from __future__ import annotations

import marshal
import os
import select
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from bisect_deps.model.errors import BisectError
from bisect_deps.trials.process.output import Output

LONG_SILENCE = 60.0


@dataclass(frozen=True)
class Ended:
    exit_code: int | None
    timed_out: bool
    survivors: list[str]
    seconds: float


class Supervised:
    """A supervisor that waits for its one command. Start it early, and its own start-up costs no time."""

    def __init__(self) -> None:
        script = str(Path(__file__).with_name("supervisor.py"))
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(
            [sys.executable, "-I", "-S", "-B", script], stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True
        )

    def run(
        self,
        order: tuple[str, str, Mapping[str, str]],
        limits: tuple[float | None, float],
        output: Output,
        stop: threading.Event,
        on_silence: Callable[[], None],
    ) -> Ended:
        """`order` is the command, its directory and its environment; `limits` the timeout and the survivors' grace."""
        command, directory, environ = order
        bash = shutil.which("bash") or shutil.which("bash", path=os.defpath)
        shell = [bash, "-e", "-o", "pipefail", "-c"] if bash else ["/bin/sh", "-e", "-c"]
        process = self._process
        assert process.stdin and process.stdout and process.stderr
        try:
            process.stdin.write(marshal.dumps(([*shell, command], directory, dict(environ), *limits)))
            process.stdin.flush()
            report, text = process.stdout.fileno(), process.stderr.fileno()
            watched, quiet_until = [report, text], time.monotonic() + LONG_SILENCE
            while report not in (ready := select.select(watched, [], [], 0.05)[0]):
                if ready:
                    output.feed(block := os.read(text, 1 << 20))
                    watched, quiet_until = watched if block else [report], time.monotonic() + LONG_SILENCE
                elif time.monotonic() > quiet_until and not limits[0]:
                    on_silence()
                    quiet_until = float("inf")
                if stop.is_set():
                    process.stdin.close()
            # Only what is already there: a process that is not ours may hold the pipe open for ever.
            for _ in range(64):
                if not select.select([text], [], [], 0)[0] or not (block := os.read(text, 1 << 20)):
                    break
                output.feed(block)
            output.flush()
            return Ended(*marshal.load(process.stdout))
        except (EOFError, BrokenPipeError):
            raise BisectError("the process that supervises the trial was killed") from None
        finally:
            self.close()

    def close(self) -> None:
        for pipe in self._process.stdin, self._process.stderr:
            with suppress(OSError):
                assert pipe
                pipe.close()
        self._process.wait()
        assert self._process.stdout
        self._process.stdout.close()
