"""Completes a mix into one set of files, by choosing who wins each clashing path.

In this order: a winner that the mix itself names; who really won, where a side shows it; a package that did not ship
that path, or did not clash over it, in GOOD; the last name in the alphabet.
"""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace

from bisect_deps.installs.clashes import find_clashes
from bisect_deps.installs.contents import Contents, digest_of
from bisect_deps.installs.store import Store
from bisect_deps.model.packages import Mix, Package, Snapshot
from bisect_deps.model.results import Conflict


class Plans:
    def __init__(self, store: Store, sides: Sequence[tuple[Mix, Snapshot | None]]) -> None:
        """GOOD comes first."""
        self.store, self.sides = store, sides
        self.stand_ins: dict[Package, Package] = {}  # old source releases, built with the tools of their day
        self._good = store.contents(sides[0][0])
        self._good_clashes = find_clashes(self._good)
        self._plans: dict[Mix, Mix] = {}

    def complete(self, mix: Mix) -> Mix:
        if mix not in self._plans:
            plan = mix.swap({each.key: self.stand_ins[each] for each in mix.packages & self.stand_ins.keys()})
            contents = self.store.contents(plan)
            winners = (
                (path, self._winner(mix, path, owners, contents)) for path, owners in find_clashes(contents).items()
            )
            self._plans[mix] = replace(plan, winners=frozenset(winners))
        return self._plans[mix]

    def contents(self, mix: Mix) -> Mapping[str, Contents]:
        return self.store.contents(self.complete(mix))

    def with_base(self, mix: Mix) -> list[Contents]:
        """All that a trial of this mix can see."""
        return list({**self.store.base.packages, **self.contents(mix)}.values())

    def _winner(self, mix: Mix, path: str, owners: list[str], contents: Mapping[str, Contents]) -> str:
        if chosen := [name for name in owners if (path, name) in mix.winners]:
            return chosen[0]
        for side, snapshot in self.sides:
            as_there = snapshot and all(mix.get(name) == side.get(name) for name in owners)
            if snapshot and as_there and (seen := _observed(snapshot, path, owners, contents)):
                return seen
        newcomers = [name for name in owners if name not in self._good or path not in self._good[name].files]
        if not newcomers and path not in self._good_clashes:
            newcomers = [name for name in owners if self._good[name].digest(path) != contents[name].digest(path)]
        return max(newcomers or owners)

    def conflicts(self) -> list[Conflict]:
        found = {}
        for side, _ in self.sides:
            winners = dict(self.complete(side).winners)
            for path, owners in find_clashes(self.contents(side)).items():
                found[path] = Conflict(path, owners, path not in self._good_clashes, winners[path])
        return list(found.values())


def _observed(snapshot: Snapshot, path: str, owners: list[str], contents: Mapping[str, Contents]) -> str | None:
    if snapshot.site_packages and os.path.isfile(file := os.path.join(snapshot.site_packages, path)):
        return next((name for name in owners if contents[name].digest(path) == digest_of(file)), None)
    ordered = [name for name in snapshot.install_order if name in owners]
    return ordered[-1] if len(ordered) == len(owners) else None
