"""Finds the failure in a run's output, and reduces it to what stays the same from run to run."""

from bisect_deps.evidence.failures.exceptions import Frame, Raised
from bisect_deps.evidence.failures.failed_tests import failed_tests
from bisect_deps.evidence.failures.reading import error_marks, exception_chain, last_words
from bisect_deps.evidence.failures.signatures import exception_signature, exit_code_signature
from bisect_deps.evidence.failures.volatile import steady

__all__ = [
    "Frame",
    "Raised",
    "error_marks",
    "exception_chain",
    "exception_signature",
    "exit_code_signature",
    "failed_tests",
    "last_words",
    "steady",
]
