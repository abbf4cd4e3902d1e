"""Changes a user's version specifier so that it keeps releases out, or lets one in."""

from __future__ import annotations

import re
from collections.abc import Iterable

from packaging.specifiers import Specifier, SpecifierSet
from packaging.version import Version

_CAPS = ("<", "<=")
_FLOORS = (">", ">=")
_SPELLING = re.compile(r"(?P<opening>\s*\(?\s*)(?P<clauses>[^()]*?)(?P<closing>\s*\)?\s*)")


def is_exact(clauses: Iterable[Specifier]) -> bool:
    return any(clause.operator in ("==", "===") and "*" not in clause.version for clause in clauses)


def holds_back(limit: str) -> bool:
    """Whether a limit keeps newer releases out, as a cap and an exact pin do."""
    return any(clause.operator not in (*_FLOORS, "!=") for clause in SpecifierSet(limit))


def carries(specifier: SpecifierSet, limit: str) -> bool:
    """Whether the specifier has each of the limit's clauses."""
    return set(SpecifierSet(limit)) <= set(specifier)


def implies(specifier: SpecifierSet, limit: str) -> bool:
    """Whether the specifier already keeps out all that the limit does."""
    return all(any(_is_as_strict(own, clause) for own in specifier) for clause in SpecifierSet(limit))


def _is_as_strict(clause: Specifier, other: Specifier) -> bool:
    if clause == other:
        return True
    if is_exact([clause]):
        return other.contains(clause.version, prereleases=True)
    if other.operator == "!=" and "*" not in other.version:
        return not clause.contains(other.version, prereleases=True)
    for bounds in _CAPS, _FLOORS:
        if clause.operator in bounds and other.operator in bounds:
            return other.contains(clause.version, prereleases=True)
    return False


def narrowed(spelling: str, limit: str) -> str:
    """Add a limit's clauses to a specifier, spaced as its own are. A bound that they make needless gives way."""
    parts = _SPELLING.fullmatch(spelling)
    assert parts
    own = [clause.strip() for clause in parts["clauses"].split(",") if clause.strip()]
    is_spaced = any(" " in clause for clause in own)
    separator = ", " if ", " in spelling or (is_spaced and len(own) == 1) else ","
    for clause in sorted(SpecifierSet(limit), key=lambda clause: Version(clause.version)):
        own = [text for text in own if not _is_as_strict(clause, Specifier(text))]
        text = f"{clause.operator} {clause.version}" if is_spaced else str(clause)
        own.insert(0 if clause.operator in _FLOORS else len(own), text)
    return parts["opening"] + separator.join(own) + parts["closing"]


def without(specifier: SpecifierSet, limit: str) -> str:
    """Take a limit's clauses out of a specifier."""
    kept = set(specifier) - set(SpecifierSet(limit))
    return ",".join(sorted(map(str, kept), key=_reading_order))


def _reading_order(clause: str) -> tuple[bool, bool, str]:
    """Sort floors first, then caps, then exclusions."""
    return clause.startswith("!"), clause.startswith("<"), clause


def allowing(specifier: SpecifierSet, version: str, *, floor: bool) -> str:
    """Drop the clauses that keep this version out, or with `floor` ask for at least it. An exact pin moves to it."""
    if is_exact(specifier):
        return f"=={version}"
    kept = []
    for clause in specifier:
        if clause.contains(version, prereleases=True):
            kept.append(str(clause))
        elif clause.operator == "~=":  # both a floor and a cap
            kept.append(f">={clause.version}")
    loosened = ",".join(sorted(kept, key=_reading_order))
    if floor:
        return narrowed(loosened, f">={version}")
    return loosened
