"""What a worker is sent, and what it sends back. All of it can cross a process border."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from bisect_deps.index.access import Access
from bisect_deps.index.interpreter import Interpreter
from bisect_deps.model.packages import Mix, TextEnum
from bisect_deps.redaction import Redactor


@dataclass(frozen=True)
class Check:
    """How a mix is judged."""

    command: str
    directory: str
    files: Mapping[str, str] = field(default_factory=dict)  # written into the trial's directory: a recipe's script
    setup: str | None = None
    timeout: float | None = None
    expect: str | None = None
    skip_on: str | None = None
    metric: str | None = None
    fail_on_leak: bool = False


@dataclass(frozen=True)
class Site:
    """Where trials run."""

    interpreter: Interpreter
    base: Interpreter | None
    access: Access
    environ: Mapping[str, str]  # the user's, as it was before any pool library could touch it
    redactor: Redactor


@dataclass(frozen=True)
class Job:
    number: int
    mix: Mix
    check: Check
    log: str
    searched: frozenset[str]  # packages that a trial must leave as the mix has them


class Stage(TextEnum):
    FETCH = "fetch"
    INSTALL = "install"
    SETUP = "setup"
    CANARY = "canary"


@dataclass(frozen=True)
class Observation:
    """What happened, with no judgement. The journal stores these fields by name."""

    stage: Stage
    exit_code: int | None = None  # negative for a signal; None if we ended it
    timed_out: bool = False
    survivors: list[str] = field(default_factory=list)
    output: str = ""  # its end
    expected: str | None = None  # the line that matched --expect
    skipped_on: str | None = None
    metric: str | None = None
    loaded: list[str] | None = None  # packages whose modules were imported; None if no Python of the trial told us
    shadowed: Mapping[str, str] = field(default_factory=dict)  # package: the file that the trial's Python took for it
    elsewhere: Mapping[str, str] = field(default_factory=dict)  # the same, for other Pythons and failed imports
    setup_changes: list[str] = field(default_factory=list)
    variables: Mapping[str, str | None] = field(default_factory=dict)  # those that we changed
    gpus: str | None = None
    seconds: float = 0.0
    install_seconds: float = 0.0
    log: str | None = None

    @property
    def cancelled(self) -> bool:
        return self.exit_code is None and not self.timed_out
