"""The Python with which a guard checks a version. It has only the standard library, and is read by a reviewer."""

from __future__ import annotations

import re

from packaging.specifiers import Specifier, SpecifierSet
from packaging.version import InvalidVersion, Version

from bisect_deps.model.pins import Pin

_LONGEST_MESSAGE = 76  # that fits on a line
_RELEASE = r'release = [int(n) for n in re.match(r"[\d.]*\d", found)[0].split(".")]'


def version_check(pin: Pin) -> list[str] | None:
    """Return statements that exit with a message unless the pin holds, or None if its versions cannot be compared."""
    clauses = sorted(SpecifierSet(pin.specifier), key=str, reverse=True)
    try:
        conditions = [_condition(clause) for clause in clauses]
    except InvalidVersion:
        return None
    if not conditions:
        return None
    statements = [f'import importlib.metadata as m, re, sys; found = m.version("{pin.name}")']
    if any("release" in condition for condition in conditions):
        statements.append(_RELEASE)
    statements.append(f"ok = {conditions[0]}")
    statements += [f"ok = ok and {condition}" for condition in conditions[1:]]
    wanted = pin.name + "".join(pin.specifier.split())
    message = f'f"found {pin.name} {{found}}, but {wanted} is needed"'
    if len(message) > _LONGEST_MESSAGE:
        message = 'f"found version {found}"'
    statements.append(f"ok or sys.exit({message})")
    return statements


def _condition(clause: Specifier) -> str:
    """Return a test of `found` or `release`. Among the pre- and post-releases of one release, it errs on passing."""
    operator = clause.operator
    version = Version(clause.version.removesuffix(".*"))
    if version.epoch:
        raise InvalidVersion(clause.version)
    numbers = _without_final_zeros(version)
    if operator in ("==", "===", "!="):
        test = _is_version(version)
        if clause.version.endswith(".*"):
            test = _starts_with(version.release)
        return f"not {test}" if operator == "!=" else test
    if operator == ">=":
        return f"release >= {numbers}"
    if operator == "~=":
        return f"release >= {numbers} and {_starts_with(version.release[:-1])}"
    if operator == ">":
        return f"release >= {numbers} and not {_is_version(version)}"
    if operator == "<" and str(version) == version.base_version:
        return f"release < {numbers}"
    at_most = f"(release <= {numbers} or release == {[*numbers, 0]} or release == {[*numbers, 0, 0]})"
    if operator == "<":
        return f"{at_most} and not {_is_version(version)}"
    return at_most


def _without_final_zeros(version: Version) -> list[int]:
    numbers = list(version.release)
    while len(numbers) > 1 and numbers[-1] == 0:
        numbers.pop()
    return numbers


def _is_version(version: Version) -> str:
    """Return a test for this version with any number of final zeros, and any local label unless it has its own."""
    numbers = r"\.".join(map(str, _without_final_zeros(version)))
    suffix = re.escape(str(version).removeprefix(version.base_version))
    local = "" if version.local else r"(\+.*)?"
    return rf're.fullmatch(r"{numbers}(\.0)*{suffix}{local}", found)'


def _starts_with(numbers: tuple[int, ...]) -> str:
    return f"(release + [0, 0])[:{len(numbers)}] == {list(numbers)}"
