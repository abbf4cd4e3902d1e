"""Tells from its content what kind of file a text is."""

from __future__ import annotations

import json
import re
from pathlib import Path

from bisect_deps.snapshots.document import Document
from bisect_deps.snapshots.formats import Format, all_formats, ci_log, pixi_lock, requirements
from bisect_deps.snapshots.syntax import HEAD, Syntax, looks_like_toml
from bisect_deps.textfile import read_text

_DOCKER_STEP = re.compile(r"^#\d+ (\d+\.\d+ |\[|DONE)", re.MULTILINE)  # "#7 0.512 ...", "#7 [3/4] RUN" or "#7 DONE"
_COMMAND_IN_HEADER = re.compile(r"^#[ \t]+((?:uv pip compile|uv export|pip-compile)\b.*)", re.MULTILINE)
_LONGEST_HEADER = 2000
_INSTALL_LINE = re.compile(
    r"Successfully installed |Requirement already satisfied| \+ [\w.-]+=="
    r"|Package operations: \d|subprocess-exited-with-error|Failed to build"
)


def format_of(document: Document) -> Format:
    """Return the first format that recognises a document, or raise BisectError."""
    for candidate in all_formats():
        if candidate.syntax is not document.syntax or not candidate.recognises(document):
            continue
        if not (candidate.yields_to_logs and ci_log.shows_installs(document)):
            return candidate
    # Any other text is taken for a log, so this is JSON or TOML.
    if document.syntax is Syntax.JSON:
        raise document.error(
            "unknown format: this JSON is neither a Pipfile.lock nor the output of `pip list` or `pip inspect`"
        )
    cause = "unknown format: this TOML is not a lock of uv, Poetry or PDM, or a pylock.toml"
    if "project" in document.toml or "tool" in document.toml:
        cause += f"; for a project file, give two dates and -r {document.name}"
    raise document.error(cause)


def is_docker_log(text: str) -> bool:
    """Whether a text is the log of a Docker build, whose lines are comments to any other reader."""
    return bool(_DOCKER_STEP.search(text[:HEAD]))


def could_be_log(text: str) -> bool:
    """Whether a text may be a log, though it opens as a lock does."""
    return bool(_INSTALL_LINE.search(text)) or _goes_on_after_json(text)


def _goes_on_after_json(text: str) -> bool:
    """Whether a text opens with a whole JSON object, such as a runner's settings, and does not end there."""
    text = text.strip()
    if not text.startswith("{"):
        return False
    try:
        opening, end = json.JSONDecoder().raw_decode(text)
    except (ValueError, RecursionError):
        return False
    return end < len(text) and "_meta" not in opening  # which would be a damaged Pipfile.lock


def could_be_lock(head: str) -> bool:
    """Whether a file that begins so is worth holding in memory, even if it is large."""
    if is_docker_log(head):
        return False
    if pixi_lock.looks_like(head):
        return True
    return looks_like_toml(head) or head.lstrip().startswith(("{", "[{", "[\n")) or requirements.looks_like(head)


def relock_command(path: Path) -> str | None:
    """For a generated lock, return the command that generates it; for any other file, None."""
    if not path.is_file():
        return None
    text = read_text(path)
    if header := _COMMAND_IN_HEADER.search(text[:_LONGEST_HEADER]):
        printable = "".join(character for character in header[1] if character.isprintable())
        return " ".join(printable.split())
    for candidate in all_formats():
        if candidate.relock and candidate.relock.is_generated(text):
            return candidate.relock.command
    return None
