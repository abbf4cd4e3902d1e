"""Poetry's version constraints, as PEP 440."""

from __future__ import annotations

import re

_ALTERNATIVES = re.compile(r"\|\|?")
_CLAUSE = re.compile(r"(?:(\^|~=?|[<>!=]=|[<>])\s*)?(\d[\w.*+!]*)")  # ^1.2, >= 1.2 or 1.2.*


def from_poetry(constraint: str) -> list[str]:
    """Return one specifier for each alternative. Poetry adds `^`, `~`, `||` and bare versions to the standard."""
    specifiers = []
    for alternative in _ALTERNATIVES.split(constraint):
        clauses = [_clause(operator or "==", version) for operator, version in _CLAUSE.findall(alternative)]
        specifiers.append(",".join(clauses))
    return specifiers


def _clause(operator: str, version: str) -> str:
    if operator in ("==", "!="):
        return operator + version
    version = version.removesuffix(".*")  # the standard allows a wildcard only with the two above
    if operator in ("^", "~"):
        return f">={version},<{_upper_bound(operator, version)}"
    return operator + version


def _upper_bound(operator: str, version: str) -> str:
    """Return the first version that is excluded: 2 for `^1.2.3`, 0.3 for `^0.2.3`, and 1.3 for `~1.2.3`."""
    numbers = [int(number) for number in re.findall(r"\d+", version)]
    if operator == "~":
        return _bumped(numbers[:2])
    return _bumped(_up_to_first_nonzero(numbers[:3]))


def _bumped(numbers: list[int]) -> str:
    *kept, last = numbers
    return ".".join(str(number) for number in [*kept, last + 1])


def _up_to_first_nonzero(numbers: list[int]) -> list[int]:
    for place, number in enumerate(numbers):
        if number:
            return numbers[: place + 1]
    return numbers
