"""What tells one failure in a run's output from another."""

from __future__ import annotations

import re
from collections.abc import Collection

from bisect_deps.evidence.failures.long_reports import summarised_failure
from bisect_deps.evidence.failures.reading import error_line, exception_chain, last_words
from bisect_deps.evidence.failures.volatile import steady
from bisect_deps.model.readings import FailureKind, Signature


def exception_signature(output: str, usual: Collection[str] = ()) -> Signature | None:
    """Return the signature of the exception that ended the run, if one did.

    Its root cause counts too: a wrapper such as "the engine failed to start" is the same whatever went wrong.
    """
    if summarised := summarised_failure(output):
        return Signature(FailureKind.EXCEPTION, summarised, steady(summarised))
    chain = exception_chain(output, usual)
    if not chain:
        return None
    root, last = chain[0], chain[-1]
    message = last.text
    if last.held:
        message += f" (with {last.held})"
    if root.text != last.text:
        message += f" (from {root.text})"
    return Signature(FailureKind.EXCEPTION, message, f"{last.steady_text} <- {root.steady_text}")


def exit_code_signature(exit_code: int, output: str, usual: Collection[str] = ()) -> Signature:
    """Identify a failure without a traceback by its exit code and its error, whatever numbers that holds."""
    without_numbers = re.sub(r"\d+", "<n>", steady(error_line(output, usual).complaint))
    message = f"exit {exit_code}: {last_words(output, usual)}".rstrip(": ")
    return Signature(FailureKind.EXIT_CODE, message, identity=f"{exit_code}: {without_numbers}")
