"""Supplies the packages that a side must have had, and that its record does not show."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from datetime import datetime

from bisect_deps.index.resolving import Unresolvable, Wanted
from bisect_deps.installs.metadata import Requirements
from bisect_deps.installs.store import Store
from bisect_deps.model.packages import Change, Mix, Need, Package
from bisect_deps.model.releases import eligible
from bisect_deps.model.sides import Sides
from bisect_deps.sides.resolving import Resolver


@dataclass(frozen=True)
class Completer:
    resolver: Resolver
    store: Store

    def unmet(self, mix: Mix, of: Collection[str] | None = None) -> Iterator[Need]:
        """Yield the requirements that a mix does not meet: those of the named packages, or of all."""
        requirements = Requirements(self.store, self.resolver.target.markers(), [mix])
        for name, contents in self.store.contents(mix).items():
            package = mix.named(name)
            if package and (of is None or name in of):
                for need in requirements.needs(package, contents):
                    if need.name not in self.resolver.options.held and not need.is_met_by(mix.get(need.key)):
                        yield need

    def with_hidden_tool(self, sides: Sides, needs: list[Need], then: datetime | None) -> Sides:
        """Add a tool that is required and not listed. Its version is unknown, so it must not become a change."""
        name = needs[0].name
        tool = sides.good.named(name) or sides.bad.named(name) or self._release_for(needs, then)
        if not tool or not all(need.is_met_by(tool) for need in needs):
            return sides
        self.resolver.listener.note(
            f"{name} is required, and a side does not list it, so trials have {tool.requirement}; "
            "`pip freeze --all` and `pip-compile --allow-unsafe` record the real version"
        )
        return Sides(sides.good.having([tool]), sides.bad.having([tool]))

    def with_needs_of_new_releases(self, sides: Sides, instant: datetime) -> Sides:
        """Move what BAD has kept of GOOD's where its new releases rule that out, as its install would have done."""
        bad = sides.bad
        moved = {change.key.name for change in sides.changes}
        while needs := [need for need in self.unmet(bad, of=moved) if need.name not in moved]:
            lines = tuple(need.name + need.specifier for need in needs)
            try:
                resolved = self.resolver.resolve(Wanted(lines=lines), instant).mix
            except Unresolvable:
                break
            moved.update(need.name for need in needs)
            bad = bad.swap({need.key: resolved.get(need.key) for need in needs})
        return replace(sides, bad=bad)

    def _release_for(self, needs: list[Need], then: datetime | None) -> Package | None:
        """Return the newest release of that time that meets the needs, or else the first one after it."""
        releases = eligible(self.resolver.releases.for_change(Change(None, Package(needs[0].name))))
        fitting = [release for release in releases if all(need.is_met_by(release.package) for need in needs)]
        in_time = [each for each in fitting if not then or not each.published or each.published <= then]
        if in_time:
            return in_time[-1].package
        if fitting:
            return fitting[0].package
        return None
