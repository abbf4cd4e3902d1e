"""Changes a user's version specifier so that it keeps releases out, or lets one in."""

from __future__ import annotations

from collections.abc import Sequence

from packaging.specifiers import SpecifierSet


def excluding(specifier: SpecifierSet, versions: Sequence[str], *, instead: str) -> str:
    """Exclude versions that the specifier allows. An exact pin would then allow nothing, so it moves to `instead`."""
    clauses = sorted(map(str, specifier), key=_reading_order)
    if any(clause.startswith("==") and "*" not in clause for clause in clauses):
        return f"=={instead}"
    exclusions = [f"!={version}" for version in versions]
    return ",".join(clauses + exclusions)


def _reading_order(clause: str) -> tuple[bool, bool, str]:
    """Sort floors first, then caps, then exclusions."""
    return clause.startswith("!"), clause.startswith("<"), clause


def allowing(specifier: SpecifierSet, version: str, *, floor: bool) -> str:
    """Drop the clauses that keep this version out, or with `floor` ask for at least it. An exact pin moves to it."""
    if any(clause.operator == "==" and "*" not in clause.version for clause in specifier):
        return f"=={version}"
    if floor:
        return f">={version}"
    kept = []
    for clause in specifier:
        if clause.contains(version, prereleases=True):
            kept.append(str(clause))
        elif clause.operator == "~=":  # both a floor and a cap
            kept.append(f">={clause.version}")
    return ",".join(sorted(kept, reverse=True))  # which puts ">" before "<", and that before "!="
