"""The failure as the user reports it, before any run."""

from __future__ import annotations

import re
from pathlib import Path

from bisect_deps.model.options import Options
from bisect_deps.model.snapshots import Snapshot
from bisect_deps.snapshots.logs.lines import bare_lines
from bisect_deps.textfile import read_text

_END_OF_FAILED_STEP = "##[error]Process completed with exit code"
_STEP = re.compile(r"^##\[group\]Run (.*)", re.MULTILINE)
_STEP_HEADING = re.compile(r"^##\[group\]Run .*\n(?:(?!##\[).*\n)*##\[endgroup\]", re.MULTILINE)
_RUNNERS_MARK = re.compile(r"^##\[\w+\]", re.MULTILINE)
_WINDOWS_FILE = re.compile(r'(?<=File ")[^"\n]*\\[^"\n]*|^[\w:.\\-]+\.py(?=:\d)', re.MULTILINE)


def reported_failure(options: Options, bad: Snapshot) -> str:
    """Return the text of --error, or else the errors in BAD's log, as the job printed them. It may be empty."""
    text = _RUNNERS_MARK.sub("", _STEP_HEADING.sub("", _up_to_the_failure(options, bad)))
    return _WINDOWS_FILE.sub(lambda path: path[0].replace("\\", "/"), text)


def reported_command(options: Options, bad: Snapshot) -> str:
    """Return the command of the step that failed, or "" if the log does not show it."""
    commands: list[str] = _STEP.findall(_up_to_the_failure(options, bad))
    if not commands:
        return ""
    return commands[-1]


def _up_to_the_failure(options: Options, bad: Snapshot) -> str:
    text = bad.error_output
    if options.error:
        lines = read_text(Path(options.error)).split("\n")
        text = "\n".join(line.text for raw in lines for line in bare_lines(raw))
    return text.rsplit(_END_OF_FAILED_STEP, 1)[0]
