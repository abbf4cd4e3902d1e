"""What a pin's comment records of the bisection that made it."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from bisect_deps.model.declarations import Declaration, Kind
from bisect_deps.model.options import DECLARATIONS, Options
from bisect_deps.model.packages import ChangeKind
from bisect_deps.model.pins import Pin
from bisect_deps.model.readings import Threshold
from bisect_deps.model.results import Culprit
from bisect_deps.pins.comment import Record
from bisect_deps.redaction import without_login
from bisect_deps.snapshots.recognition import relock_command

_COMMAND_OPTIONS = ("canary", "setup", "recipe")
_BEFORE_A_PATH = r"""(?P<before>(?:^|[\s=:,(<>;&|])['"]*)"""
_AFTER_A_PATH = r"""(?=$|[/\s'":,);&|])"""
# A change of directory, up to the end of its own arguments.
_CHANGE_OF_DIRECTORY = re.compile(r"\b(?:cd|pushd|chdir)[ (][^;&|)\n]*")


def recorded_options(options: Options, python_version: str) -> dict[str, Any]:
    """Return the options that a pin's comment stores. A pin outlives this machine's paths and today's logins."""
    recorded = {}
    for name, value in options.given().items():
        declaration = DECLARATIONS[name]
        if not declaration.recorded:
            continue
        if declaration.many:
            portable = [_portable(declaration, each) for each in value]
            value = tuple(each for each in portable if each)
        else:
            value = _portable(declaration, value)
        if value:
            recorded[name] = value
    recorded["python"] = python_version
    if options.gpus:
        recorded.setdefault("gpus_per_trial", 1)
    return recorded


def _portable(declaration: Declaration, value: Any) -> Any:
    """Spell one value of an option so that it holds in any checkout. Return None if it cannot."""
    if declaration.kind is Kind.URL:
        return without_login(value)
    if declaration.name == "requirements" and (not os.path.isfile(value) or relock_command(Path(value))):
        return None  # a pipe is gone by then, and a lock is found through its source
    if declaration.kind is Kind.PATH:
        return _portable_path(value)
    if declaration.name in _COMMAND_OPTIONS:
        return _portable_command(value)
    return value


def _portable_path(value: str) -> str | None:
    """Make a path relative to the current directory. Return None if it lies outside the repository."""
    if value.startswith("file:"):
        value = unquote(urlsplit(value).path)
    elif "://" in value:
        return without_login(value)
    given = Path(os.path.expanduser(value))
    # A file's own link is not followed: a venv's `python` is one, and leads to another environment.
    path = given.resolve() if given.is_dir() else given.parent.resolve() / given.name
    if not path.is_relative_to(_repository()):
        return None
    if given.is_absolute():
        return os.path.relpath(path)
    return value


def _repository() -> Path:
    """Return the root of the repository that we run in, or else the current directory."""
    here = Path.cwd()
    for folder in (here, *here.parents):
        if (folder / ".git").exists():
            return folder
    return here


def _portable_command(command: str) -> str:
    """Write the current directory as "." wherever a path starts with it. After a `cd`, "." would be another place."""
    end = len(command)
    if change := _CHANGE_OF_DIRECTORY.search(command):
        end = change.end()
    head, tail = command[:end], command[end:]
    for spelling in _spellings_of_current_directory():
        head = re.sub(_BEFORE_A_PATH + re.escape(spelling) + _AFTER_A_PATH, r"\g<before>.", head)
    return head + tail


def _spellings_of_current_directory() -> list[str]:
    """Return its real path, and the shell's, which may lead through a link. The root is too common a word."""
    spellings = [os.getcwd()]
    shells = os.environ.get("PWD", "")
    if os.path.isabs(shells) and os.path.realpath(shells) == os.getcwd():
        spellings.append(shells)
    return [spelling for spelling in spellings if spelling != "/"]


def record_for(
    culprit: Culprit, pins: Sequence[Pin], options: Mapping[str, Any], threshold: Threshold | None
) -> Record:
    """Return a culprit's record, without the keys whose absence says the same."""
    first_bad = culprit.named_release or next(iter(culprit.known_bad), None)
    known_bad = tuple(culprit.known_bad)
    if known_bad == (first_bad,):
        known_bad = ()
    return Record(
        package=culprit.package,
        first_bad=first_bad,
        companions=tuple(pin.name for pin in pins if pin.name != culprit.package),
        change=None if culprit.change is ChangeKind.UPGRADED else culprit.change,
        known_bad=known_bad,
        consumer=culprit.consumer.package if culprit.consumer else None,
        consumer_version=culprit.consumer.version if culprit.consumer else None,
        threshold=threshold,
        options=options,
    )
