"""What happened in one trial."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from bisect_deps.model.functions import FunctionsRun
from bisect_deps.model.packages import TextEnum
from bisect_deps.model.suites import Suite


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
    used_trial: bool | None = None  # whether the canary used the trial's environment; None if we cannot tell
    stacks: str = ""  # what faulthandler wrote at a crash or a timeout
    opened: list[str] = field(default_factory=list)  # data files and shared libraries, relative to site-packages
    plugins: list[str] = field(default_factory=list)  # modules that were loaded through entry points
    setup_changes: list[str] = field(default_factory=list)
    variables: Mapping[str, str | None] = field(default_factory=dict)  # those that we changed
    gpus: str | None = None
    seconds: float = 0.0
    install_seconds: float = 0.0
    log: str | None = None
    suite: Suite | None = None  # None if the canary started no test runner that we know
    crowded: bool = False  # another trial was under way at the same time
    remote: bool = False  # the canary installed the mix itself, somewhere else
    functions: FunctionsRun = field(default_factory=dict)  # of searched packages; empty for a plain pass

    @property
    def cancelled(self) -> bool:
        return self.exit_code is None and not self.timed_out
