"""Completes a mix into a plan: exactly one set of files."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from bisect_deps.installs.clashes import Installed, KnownSide, Referee, find_clashes
from bisect_deps.installs.local_versions import refuse_other_builds
from bisect_deps.installs.store import Store
from bisect_deps.model.packages import Mix, Package
from bisect_deps.model.results import Conflict


class Planner:
    def __init__(self, store: Store, sides: Sequence[KnownSide]) -> None:
        """GOOD is the first of the sides."""
        refuse_other_builds(sides, store.contents)
        self._store = store
        self._sides = sides
        self._referee = Referee(sides, store.contents(sides[0].mix))
        self._stand_ins: dict[Package, Package] = {}
        self._plans: dict[Mix, Mix] = {}

    def use_stand_in(self, package: Package, stand_in: Package) -> None:
        """Install another build of a release wherever a mix asks for it."""
        self._stand_ins[package] = stand_in

    def plan(self, mix: Mix) -> Mix:
        """Return the mix with its stand-ins, and with a winner for every clash."""
        if mix not in self._plans:
            plan = mix.having(self._stand_ins[package] for package in mix.packages & self._stand_ins.keys())
            winners = self._referee.winners(mix, self._store.contents(plan))
            self._plans[mix] = replace(plan, winners=frozenset(winners.items()))
        return self._plans[mix]

    def contents(self, mix: Mix) -> Installed:
        return self._store.contents(self.plan(mix))

    def contents_with_base(self, mix: Mix) -> Installed:
        """Return all that a trial of this mix can see."""
        return {**self._store.base.packages, **self.contents(mix)}

    def winners(self, mix: Mix) -> dict[str, str]:
        return dict(self.plan(mix).winners)

    def conflicts(self) -> list[Conflict]:
        """Return the clashes of the sides."""
        found = {}
        for side in self._sides:
            winners = self.winners(side.mix)
            for path, owners in find_clashes(self.contents(side.mix)).items():
                found[path] = Conflict(path, owners, self._referee.is_new(path), winners[path])
        return list(found.values())


class RemotePlanner(Planner):
    """With --remote, the installer on the far side decides who wins a clash."""

    def conflicts(self) -> list[Conflict]:
        return []

    def warnings(self) -> list[str]:
        paths = {" and ".join(conflict.packages): conflict.path for conflict in super().conflicts()}
        return [
            f"{rivals} ship {path}, and the canary's installer decides whose copy stays"
            for rivals, path in paths.items()
        ]
