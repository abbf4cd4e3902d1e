"""Poetry's way to spell a dependency: `^1.2`, alternatives with `||`, and tables with conditions and sources."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from packaging.specifiers import Specifier, SpecifierSet
from packaging.version import Version

from bisect_deps.model.specifiers import from_poetry
from bisect_deps.pins import specifiers

SOURCE_KEYS = ("git", "url", "path", "file")
REVISION_KEYS = ("rev", "branch", "tag", "subdirectory", "develop")

_ALTERNATIVES = re.compile(r"\s*\|\|?\s*")


def requirement_text(name: str, details: Mapping[str, Any]) -> str:
    """Spell a dependency's table as a standard requirement."""
    text = name
    if details.get("extras"):
        text += f"[{','.join(details['extras'])}]"
    if url := _url(details):
        text += f" @ {url} "
    else:
        text += _as_specifier(details["version"])
    if marker := _marker(details):
        text += f"; {marker}"
    return text.strip()


def narrowed(constraint: str, limit: str) -> str:
    """Add a limit to a constraint: `^1.0` with `<1.5` is `>=1.0,<1.5`. An alternative that it rules out is dropped."""
    alternatives = _ALTERNATIVES.split(constraint.strip())
    possible = [each for each in alternatives if not _rules_out(limit, from_poetry(each)[0])]
    return " || ".join(_narrowed_alternative(each, limit) for each in possible or alternatives)


def _narrowed_alternative(alternative: str, limit: str) -> str:
    (standard,) = from_poetry(alternative)
    if specifiers.implies(SpecifierSet(standard), limit):
        return alternative
    if alternative.startswith(("^", "~")) and all(clause.operator == "!=" for clause in SpecifierSet(limit)):
        return f"{alternative},{limit}"
    if _is_standard(alternative):  # so it can keep its spaces
        return specifiers.narrowed(alternative, limit)
    return specifiers.narrowed(standard, limit)


def _is_standard(constraint: str) -> bool:
    try:
        SpecifierSet(constraint)
    except ValueError:
        return False
    return True


def _rules_out(limit: str, specifier: str) -> bool:
    """Say whether the two leave no version between them, because a floor is above a cap."""
    clauses = list(SpecifierSet(specifier) & SpecifierSet(limit))
    floors = [clause.version.removesuffix(".*") for clause in clauses if clause.operator in (">", ">=", "==", "~=")]
    caps = [clause for clause in clauses if clause.operator in ("<", "<=") or specifiers.is_exact([clause])]
    if not floors:
        return False
    return not all(cap.contains(max(floors, key=Version), prereleases=True) for cap in caps)


def _as_specifier(constraint: str) -> str:
    """Translate a constraint. No specifier can say "either", so alternatives read as the clauses that all obey."""
    alternatives = from_poetry(constraint)
    if len(alternatives) == 1:
        return alternatives[0]
    clauses = dict.fromkeys(clause for each in alternatives for clause in each.split(",") if clause)
    shared = [each for each in clauses if all(specifiers.implies(SpecifierSet(other), each) for other in alternatives)]
    return ",".join(shared)


def _url(details: Mapping[str, Any]) -> str | None:
    if "git" in details:
        url = f"git+{details['git']}"
        if revision := details.get("rev") or details.get("tag") or details.get("branch"):
            url += f"@{revision}"
        return url
    if path := details.get("path") or details.get("file"):
        return f"file:{quote(path)}"
    return details.get("url")


def _marker(details: Mapping[str, Any]) -> str:
    conditions = [details.get("markers", ""), _python_marker(details.get("python", "*"))]
    if "platform" in details:
        conditions.append(f'sys_platform == "{details["platform"]}"')
    conditions = [condition for condition in conditions if condition]
    if len(conditions) == 1:
        return str(conditions[0])
    return " and ".join(f"({condition})" for condition in conditions)


def _python_marker(constraint: str) -> str:
    alternatives = from_poetry(constraint)
    if "" in alternatives:  # any version
        return ""
    return " or ".join(" and ".join(map(_python_condition, each.split(","))) for each in alternatives)


def _python_condition(text: str) -> str:
    clause = Specifier(text)
    if clause.version.count(".") > 1:
        return f'python_full_version {clause.operator} "{clause.version}"'
    return f'python_version {clause.operator} "{clause.version}"'
