"""What one run of the canary says, before it is compared with any other."""

from __future__ import annotations

from dataclasses import dataclass

from bisect_deps.model.packages import TextEnum

UNEXPECTED = "unexpected "  # opens the key of a failure that does not match --expect


class Verdict(TextEnum):
    PASS = "pass"
    FAIL = "fail"
    OTHER_FAILURE = "other-failure"
    SKIP = "skip"
    CANCELLED = "cancelled"


@dataclass(frozen=True)
class Signature:
    """Two failures are the same failure when their keys are equal."""

    key: str
    message: str


@dataclass(frozen=True)
class Reading:
    verdict: Verdict  # PASS, FAIL or SKIP
    signature: Signature | None = None  # of the failure, or the reason for the skip
    retry: bool = False  # a skip that another run may clear up
    machine_fault: bool = False  # a failure that looks like sick hardware
    value: float | None = None
    survivors: tuple[str, ...] = ()


@dataclass(frozen=True)
class Threshold:
    """The line between a metric's two levels."""

    value: float
    bad_is_higher: bool
