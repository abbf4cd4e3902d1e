"""The command line. It parses, calls the API, and turns what comes back into output and an exit code."""

from __future__ import annotations

import gc
import os
import signal
import sys
from typing import NoReturn

from bisect_deps.model.errors import BisectError

INTERRUPTED = 130


def _interrupt(*_: object) -> NoReturn:
    for name in "SIGINT", "SIGTERM":  # cleaning up must not be cut short
        signal.signal(getattr(signal, name), signal.SIG_IGN)
    raise SystemExit(INTERRUPTED)


def main() -> NoReturn:
    gc.set_threshold(100_000)  # starting up makes many objects and no garbage
    from bisect_deps.cli.commands import commands

    for name in "SIGINT", "SIGTERM", "SIGHUP":
        # Under nohup, SIGHUP is ignored on purpose.
        if hasattr(signal, name) and (name != "SIGHUP" or signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN):
            signal.signal(getattr(signal, name), _interrupt)
    for stream in sys.stdout, sys.stderr:
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="replace")
    try:
        commands.main(prog_name="bisect-deps")
    except SystemExit as leaving:
        if leaving.code == INTERRUPTED:
            print("interrupted; the same command resumes", file=sys.stderr)
        raise
    except Exception as error:
        if os.environ.get("BISECT_DEPS_DEBUG"):
            raise
        from bisect_deps.redaction import Redactor
        from bisect_deps.report.text import printable

        bug = f"a bug in bisect-deps: {error!r}; BISECT_DEPS_DEBUG=1 shows where"
        print(f"error: {printable(Redactor()(str(error) if isinstance(error, BisectError) else bug))}", file=sys.stderr)
    sys.exit(2)
