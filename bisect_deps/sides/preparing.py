"""From two snapshots to the problem that the search solves. Everything is fetched before any canary runs."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import datetime, timedelta

from bisect_deps.index.uv import timestamp
from bisect_deps.installs.contents import Broken, Contents, Unavailable
from bisect_deps.installs.store import Store
from bisect_deps.model.errors import BisectError
from bisect_deps.model.packages import Key, Package, normalise
from bisect_deps.model.sides import Sides
from bisect_deps.model.snapshots import HIDDEN_BY_FREEZE, FailedInstall, Snapshot
from bisect_deps.search.problem import Problem
from bisect_deps.sides.build_tools import with_build_tools
from bisect_deps.sides.comparing import comparable, new_failed_install
from bisect_deps.sides.completing import Completer
from bisect_deps.sides.kinds import is_dated
from bisect_deps.sides.own_build import with_own_build_tools
from bisect_deps.sides.partial_lists import with_unlisted_needs
from bisect_deps.sides.resolving import Resolver
from bisect_deps.sides.waypoints import Waypoints
from bisect_deps.sides.yanked import yanked_since

AFTER_YOUNGEST_RELEASE = timedelta(hours=1)


class Preparer:
    def __init__(self, resolver: Resolver, store: Store) -> None:
        self._resolver = resolver
        self._store = store
        self._options = resolver.options
        self._releases = resolver.releases
        self._listener = resolver.listener
        self._completer = Completer(resolver, store)

    def problem(self, good: Snapshot, bad: Snapshot) -> Problem:
        options = self._options
        sides = comparable(good, bad)
        self._refuse_unknown_names(sides)
        sides = self._told_apart_by_hashes(sides, good)
        sides = self._with_held_packages(sides)
        sides = with_unlisted_needs(sides, good, bad, self._completer, self._estimate_instant)
        failed = new_failed_install(good, bad)
        if failed:
            sides = self._completer.with_needs_of_new_releases(sides, self._instant_of_bad(bad))
            sides = self._with_failed_build_dated(sides, failed, good, bad)
        sides = self._with_files_of_their_day(sides, good, bad)
        if good.instant and is_dated(good.source):
            sides = with_own_build_tools(sides, good.instant, self._instant_of_bad(bad), self._store, self._listener)
        sides = self._with_build_tools(sides)
        sides = self._with_hidden_tools(sides, good, bad)
        if options.no_wheel_libs:
            sides = Sides(replace(sides.good, wheel_libs=False), replace(sides.bad, wheel_libs=False))
        self._refuse_unavailable(sides)
        waypoints = Waypoints(self._resolver, self._store).between(good, bad, sides)
        yanked = yanked_since(bad, sides.bad, self._resolver) if options.include_yanked else []
        return Problem(
            sides,
            options.declared_groups,
            options.held,
            waypoints,
            quick=options.quick,
            include_yanked=options.include_yanked,
            yanked_since_bad=tuple(yanked),
            needed_by=normalise(options.needed_by or "") or None,
            asks_for_edit=options.asks_for_edit,
            asks_for_forward=options.fix == "forward",
            prereleases=self._resolver.allows_prereleases,
        )

    def _refuse_unknown_names(self, sides: Sides) -> None:
        names = self._options.held.union(*self._options.declared_groups)
        unknown = sorted(name for name in names if not any(side.named(name) for side in sides))
        if unknown:
            raise BisectError(
                f"--hold or --together names {', '.join(unknown)}, which neither side has; check the spelling"
            )

    def _told_apart_by_hashes(self, sides: Sides, good: Snapshot) -> Sides:
        """Count a release as rebuilt where BAD's lock allows a file that GOOD's does not, and that file is chosen."""
        rebuilt = []
        for recorded in good.packages:
            twin = sides.bad.get(recorded.key)
            if not twin or twin != sides.good.get(recorded.key):
                continue
            allowed_only_in_bad = twin.hashes - recorded.hashes
            if recorded.hashes and allowed_only_in_bad:
                file = self._releases.file_of(recorded)
                if file and file != self._releases.file_of(twin):
                    rebuilt.append(recorded)
        return replace(sides, good=sides.good.having(rebuilt))

    def _with_held_packages(self, sides: Sides) -> Sides:
        """Give both sides the same release of each held package: BAD's if it installs, or else GOOD's."""
        for name in sorted(self._options.held):
            choices = [package for package in (sides.bad.named(name), sides.good.named(name)) if package]
            fetched = self._store.fetch(choices)
            kept = next((package for package in choices if isinstance(fetched[package], Contents)), None)
            if kept:
                self._listener.note(f"{name} is held at {kept.label}")
            else:
                self._listener.note(f"{name} cannot be installed, and is left out of the trials")
            sides = Sides(sides.good.swap({Key(name): kept}), sides.bad.swap({Key(name): kept}))
        return sides

    def _with_failed_build_dated(self, sides: Sides, failed: FailedInstall, good: Snapshot, bad: Snapshot) -> Sides:
        """Build what BAD's log failed on with the tools of each side's time; if it names nothing, every sdist."""
        then = good.instant or self._estimate_instant(good)
        if not then:
            return sides
        later = self._instant_of_bad(bad)

        suspects = {package.name for side in sides for package in side.installed}
        if failed.package:
            suspects &= {failed.package}
        with ThreadPoolExecutor(8) as pool:
            old = list(pool.map(lambda name: self._dated(sides.good.named(name), then), suspects))
            new = list(pool.map(lambda name: self._dated(sides.bad.named(name), later), suspects))
        built = {package.name for package in old + new if package and package.is_built}
        if built:
            names = ", ".join(sorted(built))
            self._listener.note(f"{names}: built as of {timestamp(then)} for GOOD, and of {timestamp(later)} for BAD")
        sides = Sides(
            sides.good.having(package for package in old if package and package.name in built),
            sides.bad.having(package for package in new if package and package.name in built),
        )
        named = sides.bad.named(failed.package or "")
        may_be_the_project = not named or named.is_local
        if may_be_the_project and not is_dated(good.source):  # with a date for GOOD, it is always built twice
            return with_own_build_tools(sides, then, later, self._store, self._listener)
        return sides

    def _dated(self, package: Package | None, instant: datetime) -> Package | None:
        return package and self._releases.with_file_as_of(package, instant)

    def _with_hidden_tools(self, sides: Sides, good: Snapshot, bad: Snapshot) -> Sides:
        """Add setuptools, pip or wheel where a package requires it and a freeze has left it out."""
        needs = []
        for mix, snapshot in (sides.good, good), (sides.bad, bad):
            if not snapshot.site_packages:  # an environment hides nothing
                needs += [need for need in self._completer.unmet(mix) if not mix.get(need.key)]
        for name in sorted(HIDDEN_BY_FREEZE - self._store.base.packages.keys()):
            if for_tool := [need for need in needs if need.name == name]:
                then = good.instant or self._estimate_instant(good)
                sides = self._completer.with_hidden_tool(sides, for_tool, then)
        return sides

    def _with_files_of_their_day(self, sides: Sides, good: Snapshot, bad: Snapshot) -> Sides:
        """Date GOOD's packages that no longer build, or all of them with --by time. BAD's copies get BAD's date."""
        self._listener.working(f"fetching {len(sides.good.packages | sides.bad.packages)} releases")
        both = [*sides.good.installed, *sides.bad.installed]
        fetched = self._store.fetch(package for package in both if not package.is_built and not package.is_local)
        by_time = self._options.by == "time"
        to_date = [package for package in sides.good.installed if not package.file and not package.url]
        if not by_time:
            to_date = [package for package in to_date if isinstance(fetched[package], Broken)]
        if not to_date:
            return sides
        then = good.instant or self._estimate_instant(good)
        if not then:
            if by_time:
                raise BisectError("--by time needs upload times, and the index gives none; leave --by time out")
            return sides
        if by_time:
            self._listener.note(f"GOOD's files are chosen as of {timestamp(then)}")
        else:
            first = to_date[0].requirement
            self._listener.note(f"{first} does not build today, so for GOOD it is built as of {timestamp(then)}")
        later = self._instant_of_bad(bad)
        unchanged = [package for package in to_date if package in sides.bad.packages]
        return Sides(
            sides.good.having(self._releases.with_file_as_of(package, then) for package in to_date),
            sides.bad.having(self._releases.with_file_as_of(package, later) for package in unchanged),
        )

    def _estimate_instant(self, snapshot: Snapshot) -> datetime | None:
        """Estimate when a lock was made. It is at least as young as its youngest release."""
        published = []
        with ThreadPoolExecutor(8) as pool:
            for files in pool.map(self._releases.files_of, snapshot.packages):
                uploads = [file.uploaded for file in files if file.uploaded]
                if uploads:
                    published.append(min(uploads))
        if not published:
            return None
        return max(published) + AFTER_YOUNGEST_RELEASE

    def _instant_of_bad(self, bad: Snapshot) -> datetime:
        if self._options.as_of:
            return self._resolver.instant(self._options.as_of)
        return bad.instant or self._resolver.now()

    def _with_build_tools(self, sides: Sides) -> Sides:
        good = with_build_tools(sides.good, self._store, self._listener)
        bad = with_build_tools(sides.bad, self._store, self._listener)
        # A tool that only one side's build uses is no change of its own. As a constraint it does the other no harm.
        one_sided = [change.either for change in good.changes_to(bad) if not (change.good and change.bad)]
        tools = [package for package in one_sided if package.builds]
        return Sides(good.having(tools), bad.having(tools))

    def _refuse_unavailable(self, sides: Sides) -> None:
        fetched = {**self._store.fetch_mix(sides.good), **self._store.fetch_mix(sides.bad)}
        missing = ""
        for package, outcome in fetched.items():
            if isinstance(outcome, Unavailable):
                missing += f"  {package.requirement}: {outcome.message}\n"
        if missing:
            raise BisectError(
                f"these cannot be fetched for Python {self._resolver.python.version}:\n{missing}"
                "Name their index (--extra-index-url, --find-links), choose another --python, supply them through "
                "--base-env, or keep them out of the search with --hold NAME (not in `upgrade`)."
            )
