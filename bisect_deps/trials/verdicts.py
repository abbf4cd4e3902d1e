"""From an observation to what it says. The journal stores the former, so better rules here apply to old runs too."""

from __future__ import annotations

import re
import signal
from contextlib import suppress
from dataclasses import replace

from bisect_deps.evidence.failures import exception_signature, last_words, steady
from bisect_deps.model.observations import Observation, Stage
from bisect_deps.model.readings import FailureKind, Reading, Signature, Verdict
from bisect_deps.trials.jobs import Check

CANNOT_TELL = 125
MACHINE_FAULT = re.compile(
    r"(?i)uncorrectable (ECC|NVLink) error|ECC.{0,20}uncorrect|fallen off the bus|GPU is lost"
    r"|\bXid\b.{0,40}\b(48|79|9[45])\b"
    r"|no CUDA[- ]capable device|No CUDA GPUs are available|CUDA_ERROR_NO_DEVICE|cudaErrorNoDevice"
    r"|device\(?s?\)? (is/are|are|is) busy or unavailable|Driver/library version mismatch|Failed to initialize NVML"
    r"|No space left on device"
)
_NOT_RUNNABLE = re.compile(
    r"^(\S*sh: .*(not found|Permission denied|No such file or directory|cannot execute.*|Is a directory)"
    r"|.*python\S*: can't open file .*)$",
    re.MULTILINE,
)


def read(seen: Observation, check: Check) -> Reading:
    if seen.stage is Stage.FETCH:
        return Reading.skip(" ".join(seen.output.split())[:300])
    if seen.skipped_on is not None:
        return Reading.skip(f"the output matches --skip-on: {seen.skipped_on}", retry=True)
    if seen.exit_code == CANNOT_TELL:
        return Reading.skip(f"the {seen.stage} exited {CANNOT_TELL} (cannot tell) {last_words(seen.output)}".strip())
    if seen.exit_code == 0:
        return _read_success(seen, check)
    signature = _signature(seen) if seen.expected is None else Signature(FailureKind.EXPECTED, seen.expected.strip())
    # The message ends up in a comment, where the path of a venv that is long gone would only be noise.
    site = seen.variables.get("BISECT_DEPS_SITE_PACKAGES")
    signature = replace(signature, message=signature.message.replace(f"{site}/", ""))
    if seen.expected is not None:
        return Reading(Verdict.FAIL, signature)
    if check.expect:
        signature = replace(signature, unexpected=True)
    return Reading(Verdict.FAIL, signature, machine_fault=bool(MACHINE_FAULT.search(seen.output)))


def _read_success(seen: Observation, check: Check) -> Reading:
    passed = Reading(Verdict.PASS, survivors=tuple(seen.survivors) if check.fail_on_leak else ())
    if not check.metric:
        return passed
    with suppress(ValueError):
        return replace(passed, value=float((seen.metric or "").rstrip(".")))
    return Reading.skip("the canary printed no number that matches --metric")


def _signature(seen: Observation) -> Signature:
    if seen.timed_out:
        return Signature(FailureKind.TIMEOUT, f"timed out after {seen.seconds:.0f} s")
    code = seen.exit_code or 0
    # A shell reports its child's death by signal N as 128 + N.
    if (number := -code if code < 0 else code - 128) in set(signal.Signals):
        name = signal.Signals(number).name
        return Signature(FailureKind.SIGNAL, f"killed by {name}", name, seen.stage)
    words = last_words(seen.output)
    bare = re.sub(r"\d+", "<n>", steady(words))
    found = exception_signature(seen.output) or Signature(
        FailureKind.EXIT_CODE, f"exit {code}: {words}".rstrip(": "), f"{code}: {bare}"
    )
    if seen.stage is Stage.INSTALL:
        package = re.split(r"==| ", seen.output)[0]
        return replace(found, stage=seen.stage, package=package, message=f"{package} fails to install: {found.message}")
    if seen.stage is Stage.SETUP:
        return replace(found, stage=seen.stage, message=f"--setup failed: {found.message}")
    return found


def why_not_runnable(seen: Observation) -> str | None:
    """The shell's or Python's complaint, if the command itself was not found or could not be started."""
    complaint = _NOT_RUNNABLE.search(seen.output[-2000:]) if seen.exit_code in (2, 126, 127) else None
    return complaint[0] if complaint and (seen.exit_code != 2 or "can't open file" in complaint[0]) else None
