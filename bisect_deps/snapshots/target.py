"""The environment to which a universal lock is reduced."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace

from packaging.markers import Marker

from bisect_deps.model.packages import normalise

_EXTRA_COMPARISON = re.compile(r"""\bextra\s*([=!]=)\s*('[^']*'|"[^"]*")""")  # extra == "docs"


@dataclass(frozen=True, eq=False, repr=False)
class Target:
    markers: Callable[[], Mapping[str, str]]  # lazy, since it may start an interpreter and most locks have no markers
    extras: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    members: tuple[str, ...] = ()  # of a uv workspace
    all_extras: bool = False
    all_groups: bool = False
    all_members: bool = False

    @property
    def chooses_members(self) -> bool:
        return bool(self.members) or self.all_members

    def extras_among(self, known: Iterable[str]) -> list[str]:
        """Return those of these extras that are chosen, by their normal names."""
        return [name for name in map(normalise, known) if self.all_extras or name in self.extras]

    def groups_among(self, known: Iterable[str]) -> list[str]:
        """Return those of these groups that are chosen, by their normal names. Default groups do not count."""
        return [name for name in map(normalise, known) if self.all_groups or name in self.groups]

    def spelled_out(self, extras: Iterable[str], groups: Iterable[str]) -> Target:
        """Return this target with "all" replaced by the names of these extras and groups."""
        return replace(
            self,
            extras=tuple(dict.fromkeys([*self.extras, *self.extras_among(extras)])),
            groups=tuple(dict.fromkeys([*self.groups, *self.groups_among(groups)])),
        )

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
