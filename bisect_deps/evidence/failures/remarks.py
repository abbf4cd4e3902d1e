"""Tells a failure's own words from what tools say around them: warnings, hints, counts, and that a step failed."""

from __future__ import annotations

import re
from collections.abc import Sequence

from bisect_deps.evidence.failures.exceptions import FRAME_LINE

_HINT = re.compile(r"(?i)(?:= )?(?:hint|note|help|tip):|\[notice\]")
_CLOSING_REMARKS = (
    # Counts.
    r"Found \d+ (?:error|diagnostic)",
    r"\d+ errors? (?:generated|detected)",
    r"\[\*\] \d+ fixable|No fixes available",
    r"\d+ files? would be reformatted",
    # Compilers, make and ninja.
    r"compilation terminated",
    r"collect2: error: ld returned",
    r"g?make(?:\[\d+\])?: (?:\*\*\* \[.*\] Error \d+$|\*\*\* Waiting for|Leaving directory|Target .* not remade)",
    r"ninja: build stopped",
    # setuptools.
    r"error: [Cc]ommand .* (?:failed with exit|returned non-zero exit)",
    # pip.
    r"error: (?:subprocess-exited-with-error|metadata-generation-failed|failed-wheel-build)",
    r"\u00d7 (?:.* did not run successfully|Encountered error while|Failed to build)",
    r"│ exit code: |╰─> (?:\[\d+ lines of output|See above|from \S+$|[\w.-]+$)|\[end of output\]",
    r"ERROR: (?:Failed building|Could not build wheels|(?:ERROR: )?Failed to build)|Failed to build [\w.-]+$",
    r".*: finished with status 'error'$",
    # uv, and our own heading above its words.
    r"(?:error:|cause:|\u00d7|├─▶|╰─▶) (?:Failed to (?:download and )?build `[^`]*`$|The build backend returned an)",
    r"(?:cause:|╰─▶) Call to `[^`]*` failed",
    r"\[std(?:out|err)\]$",
    r"[\w.-]+(?:==| @ )\S+ cannot be installed$",
    # tox and nox.
    r"\S+: (?:exit \d+ \(|FAIL code |FAIL ✖|OK \(|OK ✔|SKIP \()|evaluation failed :\(",
    r"nox > (?:Command .* failed with exit code \d+$|Session \S+ failed\.$)",
    # Sphinx.
    r"The full traceback has been saved|To report this error|Please also report this|A bug report can be filed",
)
_CLOSING_REMARK = re.compile("|".join(_CLOSING_REMARKS))


def without_remarks(lines: Sequence[str]) -> list[str]:
    """Return the lines that may say what went wrong, stripped."""
    kept = []
    remark_indent = None  # a hint, a warning and a frame go on in the lines that are indented further
    for line in lines:
        text = line.strip()
        indent = len(line) - len(line.lstrip())
        if remark_indent is not None and indent > remark_indent:
            continue
        remark_indent = None
        if _HINT.match(text) or "warning" in text.lower() or FRAME_LINE.match(line):
            remark_indent = indent
        elif text and not _CLOSING_REMARK.match(text):
            kept.append(text)
    return kept
