"""The Python with which a guard checks a version. It has only the standard library, and is read by a reviewer."""

from __future__ import annotations

import json

from packaging.specifiers import Specifier, SpecifierSet
from packaging.version import InvalidVersion, Version

from bisect_deps.model.pins import Pin

_WIDTH = 92  # of a statement that fits on a line
_PUBLIC = 'found.split("+")[0]'  # the version without a label such as +cpu
# This drops a number that has letters attached, so 1.2rc1 reads as [1]: too low, and never too high.
_RELEASE = f'release = [int(n) for n in {_PUBLIC}.split(".") if n.isdigit()]'
_IS_PRERELEASE = f'is_prerelease = any(mark in {_PUBLIC} for mark in ("a", "b", "rc"))'


def version_check(pin: Pin) -> list[str] | None:
    """Return statements that exit with a message unless the pin holds, or None if its versions cannot be compared."""
    clauses = sorted(SpecifierSet(pin.specifier), key=str, reverse=True)
    try:
        conditions = [condition for clause in clauses for condition in _conditions(clause)]
    except InvalidVersion:
        return None
    if not conditions:
        return None
    statements = ["import importlib.metadata, sys", f'found = importlib.metadata.version("{pin.name}")']
    if len("; ".join(statements)) <= _WIDTH:
        statements = ["; ".join(statements)]
    if any("release" in condition for condition in conditions):
        statements.append(_RELEASE)
    if any("is_prerelease" in condition for condition in conditions):
        statements.append(_IS_PRERELEASE)
    message = f'f"found {pin.name} {{found}}"'
    verdict = f"sys.exit(0 if {' and '.join(conditions)} else {message})"
    if len(verdict) <= _WIDTH:
        return [*statements, verdict]
    statements.append(f"ok = {conditions[0]}")
    statements += [f"ok = ok and {condition}" for condition in conditions[1:]]
    return [*statements, f"sys.exit(0 if ok else {message})"]


def _conditions(clause: Specifier) -> list[str]:
    """Return tests that all have to hold. With pre- and post-releases, they err on passing."""
    operator = clause.operator
    version = Version(clause.version.removesuffix(".*"))
    if version.epoch:
        raise InvalidVersion(clause.version)
    numbers = _without_final_zeros(version)
    at_least = f"(release >= {numbers} or is_prerelease)"
    at_most = f"release < {_just_above(version)}"
    if clause.version.endswith(".*") and operator == "!=":
        return [f"({_leading(version.release)} != {list(version.release)} or is_prerelease)"]
    if clause.version.endswith(".*"):
        return [at_least, f"release < {_next_series(version.release)}"]
    if operator in ("==", "==="):
        return [_compared(version, is_equal=True)]
    if operator == "!=":
        return [_compared(version, is_equal=False)]
    if operator == ">=":
        return [at_least]
    if operator == "~=":
        return [at_least, f"release < {_next_series(version.release[:-1])}"]
    if operator == ">":
        return [at_least, _compared(version, is_equal=False)]
    if operator == "<=":
        return [at_most]
    if str(version) == version.base_version:
        return [f"release < {numbers}"]
    return [at_most, _compared(version, is_equal=False)]


def _compared(version: Version, *, is_equal: bool) -> str:
    """Return a test for this version, with any local label unless it has its own."""
    subject = "found" if version.local else _PUBLIC
    spellings = [json.dumps(spelling) for spelling in _spellings(version)]
    if len(spellings) == 1:
        operator = "==" if is_equal else "!="
        return f"{subject} {operator} {spellings[0]}"
    operator = "in" if is_equal else "not in"
    return f"{subject} {operator} ({', '.join(spellings)})"


def _spellings(version: Version) -> list[str]:
    """Return the ways to write a version that differ only in final zeros, such as 1.2 and 1.2.0."""
    suffix = str(version).removeprefix(version.base_version)
    numbers = _padded(version)
    lengths = range(len(_without_final_zeros(version)), len(numbers) + 1)
    return [".".join(map(str, numbers[:length])) + suffix for length in lengths]


def _without_final_zeros(version: Version) -> list[int]:
    numbers = list(version.release)
    while len(numbers) > 1 and numbers[-1] == 0:
        numbers.pop()
    return numbers


def _padded(version: Version) -> list[int]:
    """Return the release with at least three numbers."""
    return [version.major, version.minor, version.micro, *version.release[3:]]


def _just_above(version: Version) -> list[int]:
    return [*_padded(version), 1]


def _next_series(numbers: tuple[int, ...]) -> list[int]:
    return [*numbers[:-1], numbers[-1] + 1]


def _leading(numbers: tuple[int, ...]) -> str:
    """Return an expression for as many of the installed release's numbers as these are."""
    if numbers[-1] == 0:
        return f"(release + [0, 0])[:{len(numbers)}]"
    return f"release[:{len(numbers)}]"
