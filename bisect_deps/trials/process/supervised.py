"""The one module that starts the canary. It does so through `supervisor.py`, which runs as a process of its own."""

from __future__ import annotations

import marshal
import math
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

LONG_SILENCE = 60.0  # seconds without output, after which a command may be hanging
_POLL_SECONDS = 0.05
_READ_SIZE = 1 << 20
_MOST_LAST_READS = 64


@dataclass(frozen=True)
class Command:
    """A shell command, and how to run it."""

    text: str
    directory: str
    environ: Mapping[str, str]
    timeout: float | None = None
    grace: float = 0.0  # seconds for the processes that it leaves behind to end by themselves


@dataclass(frozen=True)
class Ended:
    """The supervisor's report."""

    exit_code: int | None  # negative for a signal; None if the supervisor ended the command
    timed_out: bool
    survivors: list[str]  # the names of the processes that outlived the command and its grace
    seconds: float


class Supervised:
    """A supervisor process that waits for its one command. Start it early, and its own start-up costs no time."""

    def __init__(self) -> None:
        script = Path(__file__).with_name("supervisor.py")
        process = subprocess.Popen(
            [sys.executable, "-I", "-S", "-B", str(script)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
        assert process.stdin and process.stdout and process.stderr
        self._process = process
        self._order_pipe = process.stdin
        self._report_pipe = process.stdout
        self._output_pipe = process.stderr

    def run(self, command: Command, output: Output, stop: threading.Event, *, on_silence: Callable[[], None]) -> Ended:
        """Run the command until it ends, times out or `stop` is set, and then close the supervisor."""
        try:
            self._send(command)
            self._relay_until_report(output, stop, on_silence)
            self._relay_what_is_left(output)
            output.flush()
            return Ended(**marshal.load(self._report_pipe))
        except (EOFError, BrokenPipeError):
            raise BisectError(
                "the process that supervises the trial was killed; "
                "check that memory did not run out, and that the canary kills only its own processes"
            ) from None
        finally:
            self.close()

    def close(self) -> None:
        """End the command if it is running, and wait for the supervisor. Closing twice does no harm."""
        for pipe in self._order_pipe, self._output_pipe:
            with suppress(OSError):
                pipe.close()
        self._process.wait()
        self._report_pipe.close()

    def _send(self, command: Command) -> None:
        order = {
            "arguments": [*_strict_shell(), command.text],
            "directory": command.directory,
            "environ": dict(command.environ),
            "timeout": command.timeout,
            "grace": command.grace,
        }
        self._order_pipe.write(marshal.dumps(order))
        self._order_pipe.flush()

    def _relay_until_report(self, output: Output, stop: threading.Event, on_silence: Callable[[], None]) -> None:
        """Feed the command's output to `output` until the report is ready. Each long silence is told once."""
        watched = [self._report_pipe, self._output_pipe]
        silence_deadline = time.monotonic() + LONG_SILENCE
        while True:
            ready, _, _ = select.select(watched, [], [], _POLL_SECONDS)
            if self._report_pipe in ready:
                return
            if ready:
                if not self._relay_block(output):
                    watched = [self._report_pipe]
                silence_deadline = time.monotonic() + LONG_SILENCE
            elif time.monotonic() > silence_deadline:
                on_silence()
                silence_deadline = math.inf
            if stop.is_set():
                self._order_pipe.close()  # which tells the supervisor to end the command

    def _relay_what_is_left(self, output: Output) -> None:
        """Feed only what is already in the pipe, since a process that is not ours may hold it open for ever."""
        for _ in range(_MOST_LAST_READS):
            ready = select.select([self._output_pipe], [], [], 0)[0]
            if not ready or not self._relay_block(output):
                return

    def _relay_block(self, output: Output) -> bool:
        """Feed one read to `output`. Return False at the end of the pipe."""
        block = os.read(self._output_pipe.fileno(), _READ_SIZE)
        output.feed(block)
        return bool(block)


def _strict_shell() -> list[str]:
    """Return the arguments for a shell that stops at the first failure. The command's text follows them."""
    bash = shutil.which("bash") or shutil.which("bash", path=os.defpath)
    if bash:
        return [bash, "-e", "-o", "pipefail", "-c"]
    return ["/bin/sh", "-e", "-c"]
