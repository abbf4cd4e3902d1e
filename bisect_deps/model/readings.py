"""What one run of the canary says, before it is compared with any other."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto

from bisect_deps.model.observations import Stage
from bisect_deps.model.packages import TextEnum


class Verdict(TextEnum):
    PASS = "pass"
    FAIL = "fail"
    OTHER_FAILURE = "other-failure"
    SKIP = "skip"
    CANCELLED = "cancelled"


class FailureKind(Enum):
    EXCEPTION = auto()
    EXIT_CODE = auto()  # with no traceback
    SIGNAL = auto()
    TIMEOUT = auto()
    LEAK = auto()
    METRIC = auto()
    EXPECTED = auto()  # the output matches --expect
    TEST = auto()


@dataclass(frozen=True)
class Signature:
    """Tells failures apart. Two failures are the same failure when their signatures are equal."""

    kind: FailureKind
    message: str = field(compare=False)  # for people, so it may differ from run to run
    identity: str = ""  # what stays the same from run to run
    stage: Stage = Stage.CANARY
    package: str | None = None  # the one that failed to install
    unexpected: bool = False  # --expect was given, and the output does not match it
    test: str | None = None  # the id of the one test that failed in this way
    usual: frozenset[str] = field(default=frozenset(), compare=False, repr=False)  # the errors that were passed over


@dataclass(frozen=True)
class TestResults:
    """How each test did, in a run whose test runners came to their end."""

    __test__ = False  # pytest would take it for a class of tests

    failed: Mapping[str, Signature]  # by id, with the commonest error first
    passed: frozenset[str]
    collected: frozenset[str]  # the files, modules and classes that loaded
    machine_faults: frozenset[str]  # the failed tests whose error looks like sick hardware
    exit_code: int  # the canary's

    def went_well(self, test: str) -> bool:
        return test in self.passed or test in self.collected


@dataclass(frozen=True)
class Reading:
    verdict: Verdict  # never OTHER_FAILURE, which takes a comparison
    signature: Signature | None = None  # of a failure
    skip_reason: str | None = None
    retry: bool = False  # a skip that another run may clear up
    machine_fault: bool = False  # a failure that looks like sick hardware
    value: float | None = None
    survivors: tuple[str, ...] = ()
    tests: TestResults | None = field(default=None, compare=False)
    as_printed: Signature | None = None  # what the output shows, where `signature` is that of one test
    # A mark for each error that the run printed, though it passed.
    survived: frozenset[str] = field(default=frozenset(), compare=False, repr=False)
    # Gives a failure's signature anew, passing over the errors with these marks.
    signature_without: Callable[[frozenset[str]], Signature] | None = field(default=None, compare=False, repr=False)

    @classmethod
    def skip(cls, reason: str, *, retry: bool = False) -> Reading:
        return cls(Verdict.SKIP, skip_reason=reason, retry=retry)

    @property
    def message(self) -> str | None:
        """Why the run failed, or why it cannot tell."""
        if self.signature:
            return self.signature.message
        return self.skip_reason

    def compared_with(self, target: Signature | None) -> Verdict:
        """Return the verdict, where FAIL means the target failure. With no target, it means any failure."""
        if self.verdict is not Verdict.FAIL or not target:
            return self.verdict
        if target in (self.signature, self.as_printed):
            return Verdict.FAIL
        if target.test and self.tests:  # then the other tests do not matter
            if self.tests.failed.get(target.test) == target:
                return Verdict.FAIL
            if self.tests.went_well(target.test):
                return Verdict.PASS
        return Verdict.OTHER_FAILURE


@dataclass(frozen=True)
class Threshold:
    """The line between a metric's two levels."""

    value: float
    bad_is_higher: bool
