"""What every command starts with, and the cleaning up that it ends with."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from platformdirs import user_cache_path

from bisect_deps.commands.parts.announcer import Announcer
from bisect_deps.index import access
from bisect_deps.index.interpreter import Interpreter
from bisect_deps.index.releases import Releases
from bisect_deps.index.uv import Uv
from bisect_deps.model.errors import BisectError
from bisect_deps.model.events import Listener
from bisect_deps.model.options import Options
from bisect_deps.pins.shell.steps.reader import read_install_script
from bisect_deps.redaction import Redactor
from bisect_deps.sides.later_releases import LaterReleases
from bisect_deps.sides.loading import target_for
from bisect_deps.sides.resolving import Resolver
from bisect_deps.trials.journal.file import Journal
from bisect_deps.trials.journal.fingerprint import Fingerprint

_STATE_FOLDERS = ("journal", "logs", "work")


@dataclass(frozen=True, repr=False)
class Invocation:
    """Only `commands/` sees this. The packages below are handed the fields that they need."""

    options: Options
    environ: Mapping[str, str]  # the user's, before any library could touch it
    uv: Uv
    redactor: Redactor
    announcer: Announcer
    cleanup: ExitStack
    journals: list[Journal] = field(default_factory=list)  # those opened so far
    sides: tuple[str, ...] = ()  # GOOD and BAD, once they are chosen

    @property
    def state(self) -> Path:
        return state_folder(self.options)


def state_folder(options: Options) -> Path:
    """Return the folder for journals, logs and trials."""
    if options.state_dir:
        return Path(options.state_dir).expanduser().absolute()
    return user_cache_path("bisect-deps")


@contextmanager
def invoked(options: Options, listener: Listener | None) -> Iterator[Invocation]:
    """Start a command. Clean up on every way out, and keep credentials out of errors."""
    environ = dict(os.environ)
    uv = Uv(access.discover(options.indexes, options.torch_backend, environ, pre=options.pre))
    redactor = Redactor(environ)
    for value in options.given().values():
        redactor.learn(str(value))
    for login in uv.access.logins.values():
        redactor.learn(f"://{login}@")
    announcer = Announcer(listener or Listener(), redactor)
    for note in uv.access.notes:
        announcer.note(note)
    try:
        # uv is closed first, since the other parts wait for threads that wait for it.
        with ExitStack() as cleanup, closing(uv):
            yield Invocation(options, environ, uv, redactor, announcer, cleanup)
    except BisectError as error:
        raise BisectError(redactor(str(error))) from None
    except OSError as error:
        raise BisectError(redactor(f"{error.filename or 'cannot work'}: {error.strerror or error}")) from None


def open_journal(invocation: Invocation, settings: object, commands: Sequence[str], folders: Sequence[str]) -> Journal:
    """Open the journal for these settings, the files that the commands name, and the code in the folders."""
    options, state = invocation.options, invocation.state
    # Not the whole state folder, which may be one that holds the project.
    ours = [*(str(state / name) for name in _STATE_FOLDERS), *options.outputs]
    fingerprint = Fingerprint(commands, folders, ours)
    journal = Journal(state / "journal", settings, fingerprint, invocation.redactor, fresh=options.fresh)
    if journal.what_changed and not invocation.journals:  # a command's later journals differ on purpose
        invocation.announcer.note(f"the journal starts afresh, since {journal.what_changed} changed")
    invocation.journals.append(journal)
    return journal


def open_resolver(invocation: Invocation, python: Interpreter, now: Callable[[], datetime]) -> Resolver:
    options, uv = invocation.options, invocation.uv
    releases = invocation.cleanup.enter_context(closing(Releases(uv, python, invocation.redactor)))
    target = target_for(options, lambda: python.markers)
    later = LaterReleases(releases, options.held, now, invocation.sides)
    return Resolver(options, target, uv, python, releases, now, invocation.announcer, read_install_script, later)
