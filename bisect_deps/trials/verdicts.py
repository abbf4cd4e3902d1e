"""From an observation to what it says. The journal stores observations, so better rules here apply to old runs too."""

from __future__ import annotations

import re
import signal
from collections import Counter
from dataclasses import replace
from functools import cache, partial

from bisect_deps.evidence.failures import error_marks, exception_signature, exit_code_signature, last_words
from bisect_deps.model.observations import Observation, Stage
from bisect_deps.model.readings import FailureKind, Reading, Signature, TestResults, Verdict
from bisect_deps.model.suites import FailedTest
from bisect_deps.trials.jobs import Check
from bisect_deps.trials.remote import mishap

# Exit codes.
CANNOT_TELL = 125  # as for `git bisect run`
_PYTHON_USAGE_ERROR = 2
_NOT_EXECUTABLE = 126
_NOT_FOUND = 127
_SHELL_SIGNAL_BASE = 128  # a shell reports its child's death by signal N as 128 + N

_LONGEST_SKIP_REASON = 300
_COMPLAINT_WINDOW = 2000  # how near the end of the output a shell's complaint must be

MACHINE_FAULT = re.compile(
    # A sick GPU. Xid 48, 94 and 95 are memory errors, and 79 is a device that fell off the bus.
    r"uncorrectable (ECC|NVLink) error|ECC.{0,20}uncorrect|fallen off the bus|GPU is lost"
    r"|\bXid\b.{0,40}\b(48|79|9[45])\b"
    # No GPU, or none that is free.
    r"|no CUDA[- ]capable device|No CUDA GPUs are available|CUDA_ERROR_NO_DEVICE|cudaErrorNoDevice"
    r"|device\(?s?\)? (is/are|are|is) busy or unavailable"
    # A broken driver, or a full disk.
    r"|Driver/library version mismatch|Failed to initialize NVML"
    r"|No space left on device",
    re.IGNORECASE,
)
_NOT_RUNNABLE = re.compile(
    # bash: line 1: pytset: command not found
    r"^(\S*sh: .*(not found|Permission denied|No such file or directory|cannot execute.*|Is a directory)"
    # python: can't open file 'check.py': [Errno 2] No such file or directory
    r"|.*python\S*: can't open file .*)$",
    re.MULTILINE,
)


def read(seen: Observation, check: Check, *, narrowed: bool = False) -> Reading:
    """Return what one run says by itself: a pass, a failure with its signature, or that it cannot tell."""
    if seen.stage is Stage.FETCH:
        return Reading.skip(" ".join(seen.output.split())[:_LONGEST_SKIP_REASON])
    if seen.skipped_on is not None:
        return Reading.skip(f"the output matches --skip-on: {seen.skipped_on}", retry=True)
    if seen.exit_code == CANNOT_TELL:
        return Reading.skip(f"the {seen.stage} exited {CANNOT_TELL} (cannot tell) {last_words(seen.output)}".strip())
    if cause := mishap(seen):
        return Reading.skip(f"with --remote, the far side failed: {cause}"[:_LONGEST_SKIP_REASON], retry=True)
    tests = _test_results(seen)
    if seen.exit_code == 0:
        return replace(_read_success(seen, check), tests=tests)
    if narrowed and tests and tests.passed and not tests.failed:  # too little coverage, say
        return Reading(Verdict.PASS, tests=tests)
    return replace(_read_failure(seen, check), tests=tests)


def why_not_runnable(seen: Observation) -> str | None:
    """Return the shell's or Python's complaint, if the command itself was not found or could not be started."""
    if seen.exit_code not in (_PYTHON_USAGE_ERROR, _NOT_EXECUTABLE, _NOT_FOUND):
        return None
    match = _NOT_RUNNABLE.search(seen.output[-_COMPLAINT_WINDOW:])
    if not match:
        return None
    complaint = match[0]
    if seen.exit_code == _PYTHON_USAGE_ERROR and "can't open file" not in complaint:
        return None  # many programs that did start exit with this code too
    return complaint


def _read_success(seen: Observation, check: Check) -> Reading:
    passed = Reading(Verdict.PASS, survived=error_marks(seen.output))
    if check.fail_on_leak:
        passed = replace(passed, survivors=tuple(seen.survivors))
    if not check.metric:
        return passed
    number = (seen.metric or "").rstrip(".")  # a pattern such as `[\d.]+` takes a sentence's full stop too
    try:
        return replace(passed, value=float(number))
    except ValueError:
        return Reading.skip("the canary printed no number that matches --metric")


def _read_failure(seen: Observation, check: Check) -> Reading:
    signature_without = cache(partial(_failure_signature, seen, check))
    return Reading(
        Verdict.FAIL,
        signature_without(frozenset()),
        machine_fault=seen.expected is None and bool(MACHINE_FAULT.search(seen.output)),
        signature_without=signature_without,
    )


def _failure_signature(seen: Observation, check: Check, usual: frozenset[str]) -> Signature:
    if seen.stage is not Stage.CANARY:  # what a passing canary prints says nothing about a build
        usual = frozenset()
    if seen.expected is not None:
        signature = Signature(FailureKind.EXPECTED, seen.expected.strip())
    else:
        signature = replace(_signature(seen, usual), unexpected=bool(check.expect))
    return replace(_without_trial_paths(signature, seen), usual=usual)


def _test_results(seen: Observation) -> TestResults | None:
    """Return how each test did, unless something ended the run that is no test's failure."""
    suite = seen.suite
    if not suite or not suite.finished or seen.exit_code is None or _fatal_signal(seen.exit_code):
        return None
    errors = Counter(test.error for test in suite.failed)
    commonest_first = sorted(suite.failed, key=lambda test: (-errors[test.error], test.id))
    failed = {test.id: _without_trial_paths(_test_signature(test), seen) for test in commonest_first}
    return TestResults(
        failed=failed,
        passed=frozenset(suite.passed).difference(failed),
        collected=frozenset(suite.collected).difference(failed),
        machine_faults=frozenset(test.id for test in suite.failed if MACHINE_FAULT.search(test.error + test.traceback)),
        exit_code=seen.exit_code,
    )


def _test_signature(test: FailedTest) -> Signature:
    """Identify a failure by its test and its exception's class. The message often shows values that vary by release."""
    printed = exception_signature(test.traceback)
    return Signature(FailureKind.TEST, printed.message if printed else test.error, identity=test.kind, test=test.id)


def _without_trial_paths(signature: Signature, seen: Observation) -> Signature:
    """Make the message's paths relative to site-packages. It ends up in a comment, long after the venv is gone."""
    site_packages = seen.variables.get("BISECT_DEPS_SITE_PACKAGES")
    return replace(signature, message=signature.message.replace(f"{site_packages}/", ""))


def _signature(seen: Observation, usual: frozenset[str]) -> Signature:
    if seen.timed_out:
        return Signature(FailureKind.TIMEOUT, f"timed out after {seen.seconds:.0f} s")
    exit_code = seen.exit_code or 0
    if name := _fatal_signal(exit_code):
        return Signature(FailureKind.SIGNAL, f"killed by {name}", identity=name, stage=seen.stage)
    signature = exception_signature(seen.output, usual) or exit_code_signature(exit_code, seen.output, usual)
    if seen.stage is Stage.INSTALL:
        package = re.split(r"==| ", seen.output)[0]  # the output opens with `lib==1.0` or `lib @ URL`
        message = f"{package} fails to install: {signature.message}"
        return replace(signature, stage=seen.stage, package=package, message=message)
    if seen.stage is Stage.SETUP:
        return replace(signature, stage=seen.stage, message=f"--setup failed: {signature.message}")
    return signature


def _fatal_signal(exit_code: int) -> str | None:
    """Return the name of the signal that this exit code stands for, if there is one."""
    number = exit_code - _SHELL_SIGNAL_BASE
    if exit_code < 0:  # the shell itself was killed
        number = -exit_code
    try:
        return signal.Signals(number).name
    except ValueError:
        return None
