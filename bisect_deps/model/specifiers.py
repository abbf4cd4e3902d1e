"""Poetry's version constraints, as PEP 440."""

from __future__ import annotations

import re


def from_poetry(constraint: str) -> list[str]:
    """One specifier for each alternative. Poetry adds `^`, `~`, `||` and bare versions to the standard."""
    choices = (re.findall(r"(\^|~=?|[<>!=]=|[<>])?\s*(\d[\w.*+!]*)", each) for each in re.split(r"\|\|?", constraint))
    return [",".join(_clause(operator or "==", number) for operator, number in clauses) for clauses in choices]


def _clause(operator: str, number: str) -> str:
    if operator in ("^", "~"):
        parts = [int(part) for part in re.findall(r"\d+", number)][:3]
        first_nonzero = next((place for place, part in enumerate(parts) if part), len(parts) - 1)
        *kept, raised = parts[: first_nonzero + 1 if operator == "^" else 2]
        return f">={number.removesuffix('.*')},<{'.'.join(map(str, [*kept, raised + 1]))}"
    return f"{operator}{number if operator in ('==', '!=') else number.removesuffix('.*')}"
