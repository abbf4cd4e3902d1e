"""What tells one exception from another."""

from __future__ import annotations

from dataclasses import replace

from bisect_deps.evidence.failures.exceptions import Raised
from bisect_deps.evidence.failures.long_reports import summarised_failure
from bisect_deps.evidence.failures.reading import exception_chain
from bisect_deps.evidence.failures.volatile import steady
from bisect_deps.model.readings import FailureKind, Signature


def exception_signature(output: str) -> Signature | None:
    """Return the signature of the exception that ended the run, if one did.

    Its root cause counts too: a wrapper such as "the engine failed to start" is the same whatever went wrong.
    """
    if summarised := summarised_failure(output):
        return Signature(FailureKind.EXCEPTION, summarised, steady(summarised))
    chain = exception_chain(output)
    if not chain:
        return None
    root, last = chain[0], chain[-1]
    message = last.text
    if root.text != last.text:
        message += f" (from {root.text})"
    return Signature(FailureKind.EXCEPTION, message, f"{_steady_text(last)} <- {_steady_text(root)}")


def _steady_text(raised: Raised) -> str:
    """Return the steady text without the class's module, since releases move classes between modules."""
    class_name = raised.kind.rpartition(".")[2]
    return steady(replace(raised, kind=class_name).text)
