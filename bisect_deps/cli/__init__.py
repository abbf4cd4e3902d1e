"""The command line. It parses, calls the API, and turns what comes back into output and an exit code."""

from __future__ import annotations

import os
import signal
import sys
from typing import NoReturn

from bisect_deps.cli.commands import program
from bisect_deps.model.errors import BisectError
from bisect_deps.redaction import Redactor
from bisect_deps.report.text import printable

EXIT_ERROR = 2
EXIT_INTERRUPTED = 130


def main() -> NoReturn:
    """Run the command line, and turn any exception into a message and an exit code."""
    _exit_on_signals()
    _replace_unencodable_output()
    try:
        program.main(prog_name="bisect-deps")
    except SystemExit as leaving:
        if leaving.code == EXIT_INTERRUPTED:
            print("interrupted; the same command resumes", file=sys.stderr)
        raise
    except Exception as error:
        if os.environ.get("BISECT_DEPS_DEBUG"):
            raise
        _print_error(error)
    sys.exit(EXIT_ERROR)


def _exit_on_signals() -> None:
    """Turn the signals that ask us to stop into SystemExit, so that trials are cleaned up on the way out."""
    signal.signal(signal.SIGINT, _interrupt)
    signal.signal(signal.SIGTERM, _interrupt)
    # Windows has no SIGHUP, and under nohup it is ignored on purpose.
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:
        signal.signal(signal.SIGHUP, _interrupt)


def _interrupt(*_: object) -> NoReturn:
    # A second signal must not cut the cleaning up short.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    raise SystemExit(EXIT_INTERRUPTED)


def _replace_unencodable_output() -> None:
    """Print "?" for a character that the terminal's encoding lacks, and do not raise."""
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="replace")


def _print_error(error: Exception) -> None:
    if isinstance(error, BisectError):
        message = str(error)
    else:
        message = f"a bug in bisect-deps: {error!r}; BISECT_DEPS_DEBUG=1 shows where"
    redact = Redactor()
    print(f"error: {printable(redact(message))}", file=sys.stderr)
