"""A package's requirements, as far as they apply: markers and requested extras count."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator

from packaging.requirements import InvalidRequirement, Requirement

from bisect_deps.installs.contents import Contents
from bisect_deps.installs.store import Store
from bisect_deps.model.packages import Mix, Need, Package, normalise
from bisect_deps.snapshots.target import Target


class Needs:
    def __init__(self, store: Store, target: Target, sides: Iterable[Mix]) -> None:
        self.target = target
        self.extras: defaultdict[str, set[str]] = defaultdict(set)
        self.sides = [(side, store.contents(side)) for side in sides]
        for side, contents in self.sides:
            queue = list(contents)
            for package in side.installed:
                self.extras[package.name] |= package.extras
            while queue:
                name = queue.pop()
                for requirement in self._requirements(contents[name], self.extras[name], only_with="["):
                    other, wanted = normalise(requirement.name), set(map(normalise, requirement.extras))
                    if other in contents and not wanted <= self.extras[other]:
                        self.extras[other] |= wanted
                        queue.append(other)

    def _requirements(self, contents: Contents, extras: Iterable[str], only_with: str = "") -> Iterator[Requirement]:
        for line in map(str, contents.metadata.get_all("Requires-Dist") or []):
            if only_with not in line or (not extras and " extra == " in line and " or " not in line):
                continue
            try:
                requirement = Requirement(line)
                marker = requirement.marker
                if not marker or any(
                    marker.evaluate({**self.target.markers(), "extra": each}) for each in ["", *extras]
                ):
                    yield requirement
            except (InvalidRequirement, ValueError, KeyError):
                continue  # old releases carry lines that no installer reads any more

    def of(self, package: Package, contents: Contents) -> list[Need]:
        needs = []
        own_side = next((installed for side, installed in self.sides if package in side.packages), {})
        for requirement in self._requirements(contents, self.extras[package.name]):
            name = normalise(requirement.name)
            needs.append(Need(name, str(requirement.specifier)))
            # Asking for `other[extra]` is also asking for what the extra brings.
            if requirement.extras and name in own_side:
                plain = {each.name for each in self._requirements(own_side[name], ())}
                brought = self._requirements(own_side[name], requirement.extras)
                needs += [Need(normalise(each.name)) for each in brought if each.name not in plain]
        return [need for need in needs if need.name != package.name]

    def requirers(self, name: str, side: int) -> list[str]:
        mix, installed = self.sides[side]
        return [
            package.name
            for package in mix.installed
            if package.name in installed
            and package.name != name
            and any(
                normalise(each.name) == name
                for each in self._requirements(installed[package.name], self.extras[package.name])
            )
        ]
