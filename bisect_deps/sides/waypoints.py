"""The stops between two sides that were resolved, and the mix at each."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import pairwise

from bisect_deps.index.resolving import Unresolvable
from bisect_deps.installs.store import Store
from bisect_deps.model import releases
from bisect_deps.model.packages import Change, Key, Mix, Package
from bisect_deps.model.sides import Sides
from bisect_deps.model.snapshots import Snapshot
from bisect_deps.search.problem import Waypoint
from bisect_deps.sides.build_tools import with_build_tools
from bisect_deps.sides.kinds import is_dated
from bisect_deps.sides.own_build import build_as_of
from bisect_deps.sides.resolving import Resolver
from bisect_deps.snapshots.instants import parse_release

SHORTEST_GAP = timedelta(milliseconds=2)  # between two uploads, for an instant to fit between them


@dataclass(frozen=True)
class Waypoints:
    resolver: Resolver
    store: Store

    def between(self, good: Snapshot, bad: Snapshot, sides: Sides) -> tuple[Waypoint, ...]:
        """Return the stops between two releases of one package, or between two instants with --by time."""
        options = self.resolver.options
        first, last = parse_release(good.source), parse_release(bad.source)
        if first and last and first.name == last.name and not options.quick and options.by != "packages":
            indexes = (sides.bad.get(last.key) or last).indexes
            return self._releases_between(replace(first, indexes=indexes), replace(last, indexes=indexes))
        are_instants = is_dated(good.source) and is_dated(bad.source)
        if options.by == "time" and are_instants and good.instant and bad.instant:
            return self._instants_between(sides, good.instant, bad.instant)
        return ()

    def mix_at(self, waypoint: Waypoint, like: Mix) -> Mix | None:
        """Resolve the mix at a waypoint. `like` supplies the project, held packages, and which build tools count."""
        self.resolver.listener.working("resolving")
        try:
            if waypoint.release:
                mix = self.resolver.with_release(waypoint.release).mix
            else:
                mix = self.resolver.as_of(waypoint.instant).mix
        except Unresolvable:
            return None
        mix = mix.swap({Key(name): like.named(name) for name in self.resolver.options.held})
        mix = with_build_tools(mix, self.store, self.resolver.listener)
        projects = [package for package in like.packages if package.editable or package.is_local]
        for project in projects:
            if waypoint.instant and like.tools_for(project.name):
                build = build_as_of(project, waypoint.instant, self.store, self.resolver.listener)
                mix = mix.having(build.tools if build else ())
        extra_tools = [tool for tool in mix.packages if tool.builds and not like.get(tool.key)]
        missing_tools = [tool for tool in like.packages if tool.builds and not mix.get(tool.key)]
        mix = mix.swap({tool.key: None for tool in extra_tools})
        return mix.having([*missing_tools, *projects])

    def _releases_between(self, first: Package, last: Package) -> tuple[Waypoint, ...]:
        change = Change(first, last)
        has_prerelease = releases.is_prerelease(first) or releases.is_prerelease(last)
        eligible = releases.eligible(
            self.resolver.releases.for_change(change),
            prereleases=has_prerelease or self.resolver.allows_prereleases,
            yanked=self.resolver.options.include_yanked,
        )
        between = releases.between(eligible, change)
        return tuple(Waypoint(release=replace(release.package, extras=last.extras)) for release in between)

    def _instants_between(self, sides: Sides, start: datetime, end: datetime) -> tuple[Waypoint, ...]:
        """Return an instant strictly between each two uploads that could have mattered."""
        self.resolver.listener.working("listing uploads")
        changed = [change.either for change in sides.changes if not change.either.url]
        with ThreadPoolExecutor(8) as pool:
            uploads = {time for times in pool.map(self._upload_times, changed) for time in times}
        in_range = sorted(time for time in uploads if min(start, end) <= time < max(start, end))
        waypoints = []
        for earlier, later in pairwise(in_range):
            if later - earlier > SHORTEST_GAP:
                waypoints.append(Waypoint(earlier + (later - earlier) / 2))
        if end < start:
            waypoints.reverse()
        return tuple(waypoints)

    def _upload_times(self, package: Package) -> list[datetime]:
        """Return when each of the package's files was uploaded, as far as a trial could install it."""
        times = []
        for files in self.resolver.releases.files(package).values():
            for file in files:
                if file.uploaded and not file.yanked and self.resolver.python.file_priority(file.name):
                    times.append(file.uploaded)
        return times
