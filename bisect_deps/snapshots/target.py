"""The environment to which a universal lock is reduced."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from packaging.markers import Marker

_EXTRA_COMPARISON = re.compile(r"""\bextra\s*([=!]=)\s*('[^']*'|"[^"]*")""")  # extra == "docs"


@dataclass(frozen=True, eq=False, repr=False)
class Target:
    markers: Callable[[], Mapping[str, str]]  # lazy, since it may start an interpreter and most locks have no markers
    extras: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()

    def applies(self, marker: str | None, **sets: Iterable[str]) -> bool:
        """Whether a marker holds here. `sets` gives the values of `extras` and `dependency_groups`.

        `extra == "x"` holds for every chosen extra at once, as locks mean it.
        """
        if not marker:
            return True
        chosen = {"extras": frozenset(self.extras)}
        for name, values in sets.items():
            chosen[name] = frozenset(values)
        parsed = Marker(_EXTRA_COMPARISON.sub(_as_membership, marker))
        return parsed.evaluate({**self.markers(), **chosen}, context="lock_file")


def _as_membership(comparison: re.Match[str]) -> str:
    operator, quoted_extra = comparison.groups()
    if operator == "==":
        return f"{quoted_extra} in extras"
    return f"{quoted_extra} not in extras"
