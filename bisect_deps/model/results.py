"""The answers. Field names are the JSON keys, and both are public."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from bisect_deps.model.diffs import Difference, ListedChange
from bisect_deps.model.explanations import ChangelogEntry, Commit, Hunk, Moved
from bisect_deps.model.packages import ChangeKind, TextEnum
from bisect_deps.model.readings import Verdict
from bisect_deps.model.runs import Origin


class Outcome(TextEnum):
    FOUND = "found"
    INCONCLUSIVE = "inconclusive"
    NOT_REPRODUCED = "not-reproduced"
    NO_CHANGES = "no-changes"
    UPGRADED = "upgraded"  # with no culprit


class PinKind(TextEnum):
    REQUIREMENT = "requirement"
    BUILD_CONSTRAINT = "build-constraint"
    REMOVE = "remove"
    FILE = "file"


class PinStatus(TextEnum):
    NEEDED = "needed"
    REMOVABLE = "removable"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class Proof:
    mix: str
    verdict: Verdict
    log: str | None
    holds: list[str] = field(default_factory=list)  # its releases of the culprit and of what moves with it


@dataclass(frozen=True)
class TimelineEntry:
    version: str
    published: datetime | None
    verdict: Verdict | None  # None: not tested


@dataclass(frozen=True)
class Consumer:
    """The package that relies on the old behaviour."""

    package: str
    version: str | None
    file: str | None = None


@dataclass(frozen=True)
class Forward:
    """The oldest release of the consumer that was seen to pass with the culprit as in BAD."""

    package: str
    version: str


@dataclass(frozen=True)
class NextFailure:
    """A newer release of the consumer that gets past the culprit's error, after which the canary fails otherwise."""

    package: str
    version: str
    error: str
    at: str | None  # "file:line" in the user's own code


@dataclass(frozen=True)
class MetricShift:
    """A metric on the two mixes that prove a culprit."""

    name: str
    good: float
    bad: float


@dataclass(frozen=True)
class ForcedBy:
    """The new release that made the resolver go back to an old one."""

    package: str
    version: str
    reason: str  # as in "app 2.0 requires lib<3"


@dataclass(frozen=True)
class Culprit:
    package: str
    change: ChangeKind
    good: str | None
    bad: str | None
    error: str
    last_good: str | None = None
    first_bad: str | None = None
    published: datetime | None = None
    seen_in_bad: bool = True
    candidates: list[str] | None = None
    moves_with: list[str] = field(default_factory=list)
    only_with: list[str] = field(default_factory=list)
    required_by: list[str] = field(default_factory=list)
    fixed_in: str | None = None
    pin: list[str] = field(default_factory=list)
    pin_kind: PinKind = PinKind.REQUIREMENT
    remove_when: str | None = None
    lead_is_guess: bool = False
    known_bad: list[str] = field(default_factory=list)
    looser_pins: list[str] = field(default_factory=list)
    comment: list[str] = field(default_factory=list)
    advice: str | None = None
    consumer: Consumer | None = None
    links: Mapping[str, str] = field(default_factory=dict)
    proof: list[Proof] = field(default_factory=list)
    timeline: list[TimelineEntry] = field(default_factory=list)
    forward: Forward | None = None
    used_at: str | None = None  # "file:line", where the user's own code relies on the old behaviour
    tests: list[str] = field(default_factory=list)  # the ids of the tests that it breaks
    metric: MetricShift | None = None
    first_failing: str | None = None  # the release after `last_good`; `first_bad` is the first with BAD's own error
    first_failing_error: str | None = None  # where that is another error than BAD's
    forced_by: ForcedBy | None = None  # for a downgrade
    behind: str | None = None  # the culprit that this one requires, and cannot be tested without
    what_changed: list[Hunk] = field(default_factory=list)  # the most telling first
    moved: Moved | None = None
    deprecation: str | None = None  # the warning that the last good release had for what went
    changelog: ChangelogEntry | None = None
    reproducer: str | None = None  # a PEP 723 script
    commit: Commit | None = None
    next_failure: NextFailure | None = None

    @property
    def named_release(self) -> str | None:
        """The release that headlines and pins speak of."""
        return self.first_failing or self.first_bad

    @property
    def named_error(self) -> str:
        return self.first_failing_error or self.error

    @property
    def named_release_published(self) -> datetime | None:
        if not self.first_failing_error:
            return self.published
        return next((entry.published for entry in self.timeline if entry.version == self.first_failing), None)


class FixForm(TextEnum):
    CAP = "cap"
    EXACT = "exact"
    FLOOR = "floor"  # from a later release that has the fix, or one that a side had lost
    EXCLUSION = "exclusion"  # of the bad releases, where a later one has the fix
    FORWARD = "forward"  # a newer release of the consumer
    REMOVAL = "removal"


@dataclass(frozen=True)
class Fix:
    """An edit to the user's files. The canary passed on what it resolves to."""

    form: FixForm  # of the first culprit's edit
    lines: list[str]  # the requirements, as the edited files have them
    moves: Mapping[str, str | None]  # each package that then differs from BAD, with its version. None: absent
    checked_with: str | None  # the tool that resolved the edit. None: the files do not resolve, edited or not
    files: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Upgrade:
    """An upgraded lock on which the canary passed."""

    tool: str
    locks: list[str]  # those that changed
    taken: list[ListedChange]  # from the old lock to this one, among the packages that the trials install
    held_back: list[str]
    untested: list[str]  # upgraded in the lock, but only for other extras, groups or platforms
    # Upgraded and installed, but the canary was not seen to import or start them. None if we cannot tell.
    unused: list[str] | None = None


@dataclass(frozen=True)
class Conflict:
    path: str
    packages: list[str]
    new_in_bad: bool
    winner: str


@dataclass(frozen=True)
class Trial:
    changes: list[str]
    verdict: Verdict
    reused: bool
    seconds: float
    install_seconds: float
    log: str | None
    description: str
    error: str | None = None
    value: float | None = None
    gpus: str | None = None
    origin: Origin = Origin.RAN


@dataclass(frozen=True)
class Machine:
    python: str
    gpus: list[str] = field(default_factory=list)
    driver: str | None = None
    cuda: str | None = None
    changed_variables: Mapping[str, str | None] = field(default_factory=dict)  # None: unset


@dataclass(frozen=True)
class Result:
    outcome: Outcome
    reason: str | None = None
    culprits: list[Culprit] = field(default_factory=list)
    suspects: list[ListedChange] = field(default_factory=list)
    conflicts: list[Conflict] = field(default_factory=list)
    fix_verified: bool = False
    canary_runs: int = 0
    trials: list[Trial] = field(default_factory=list)
    changes: list[ListedChange] = field(default_factory=list)
    unsearched: list[Difference] = field(default_factory=list)
    confidence: float | None = None
    output: str | None = None  # the end of the run that shows `reason`
    advice: str | None = None
    notes: list[str] = field(default_factory=list)
    machine: Machine | None = None
    command: str | None = None
    patch: str | None = None
    pinned_in: list[str] = field(default_factory=list)
    applied: bool = False
    fix: Fix | None = None
    already_failing: list[str] = field(default_factory=list)
    upgrade: Upgrade | None = None
    interrupted: bool = False  # after the culprits were proven

    @property
    def exit_code(self) -> int:
        if self.interrupted:
            return 130
        if self.outcome is Outcome.FOUND or self.upgrade:
            return 0
        if self.outcome is Outcome.INCONCLUSIVE:
            return 1
        return 3


@dataclass(frozen=True)
class CheckedPin:
    package: str
    file: str
    status: PinStatus
    tried: str | None
    line: int
    reason: str


@dataclass(frozen=True)
class Recheck:
    pins: list[CheckedPin]
    canary_runs: int = 0
    notes: list[str] = field(default_factory=list)
    patch: str | None = None
    applied: bool = False

    @property
    def exit_code(self) -> int:
        statuses = {pin.status for pin in self.pins}
        if PinStatus.REMOVABLE in statuses:
            return 1
        if PinStatus.UNKNOWN in statuses:
            return 2
        return 0
