"""Sides that have to be resolved, the build tools of their day, and the waypoints between two of them."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta, timezone
from itertools import pairwise
from urllib.parse import unquote

from bisect_deps.engine.bench import Bench
from bisect_deps.engine.sides import compare, needs_resolving, target_for
from bisect_deps.index.resolving import Resolver, Unresolvable, Wanted
from bisect_deps.index.uv import timestamp
from bisect_deps.installs.contents import Unavailable
from bisect_deps.model.diffs import Diff
from bisect_deps.model.errors import BisectError
from bisect_deps.model.options import Options
from bisect_deps.model.packages import Change, Indexes, Mix, Package, Snapshot, normalise, parse_version
from bisect_deps.search.requests import Waypoint
from bisect_deps.snapshots import pylock, requirements
from bisect_deps.snapshots.instants import parse_instant, parse_release
from bisect_deps.snapshots.opening import open_document
from bisect_deps.snapshots.sides import read_side

MOMENT = timedelta(milliseconds=1)
# A release's lockstep companions may follow it by a little.
AFTER_UPLOAD = (timedelta(seconds=1), timedelta(hours=1), timedelta(days=1), timedelta(days=7))


def resolved_diff(good: str, bad: str, options: Options) -> Diff:
    with Bench(options).in_use() as bench:
        timeline = Timeline(bench, lambda: datetime.now(timezone.utc))
        found = compare(timeline.side(good), timeline.side(bad))
        return replace(found, notes=[*found.notes, *bench.notes])


class Timeline:
    def __init__(self, bench: Bench, now: Callable[[], datetime]) -> None:
        self.bench, self.now, self.options = bench, now, bench.options
        self.resolver = Resolver(bench.uv, bench.interpreter)
        self.target = target_for(self.options, lambda: bench.interpreter.markers)

    def side(self, side: str) -> Snapshot:
        if not needs_resolving(side):
            return read_side(side, self.target)
        self.bench.working(f"resolving {side}")
        if release := parse_release(side):
            snapshot = self._with_release(release)
        elif not self._wanted().files:
            raise BisectError(f"{side} is an instant, so say what to resolve as of then: -r requirements.txt")
        else:
            snapshot = self.resolve(self._wanted(), parse_instant(side, self.now()))
        if undated := sorted(self.bench.uv.undated):
            self.bench.note(
                f"held at their newest release, since their index gives no upload times: {', '.join(undated)}"
            )
        return replace(snapshot, source=side)

    def _wanted(self, lines: Iterable[str] = ()) -> Wanted:
        project = os.path.join(self.options.project or os.devnull, "pyproject.toml")
        files = self.options.requirements or ((project,) if os.path.isfile(project) else ())
        return self.wanting(files, lines)

    def wanting(self, files: Iterable[str], lines: Iterable[str] = ()) -> Wanted:
        documents = [open_document(file) for file in files]
        own = [
            requirements.indexes_of(each, self.target)
            for each in documents
            if not each.name.endswith((".toml", ".py", ".cfg"))
        ]
        indexes = next((each for each in own if each != Indexes()), Indexes())
        names = tuple(document.name for document in documents)
        return Wanted(names, tuple(lines), (), self.target.extras, self.target.groups, indexes)

    def _with_release(self, release: Package) -> Snapshot:
        extras = f"[{','.join(sorted(release.extras))}]" if release.extras else ""
        wanted = self._wanted([f"{release.name}{extras}=={release.version}"])
        if self.options.as_of:
            return self.resolve(wanted, parse_instant(self.options.as_of, self.now()))
        best = self.bench.releases.best(self.bench.releases.files_of(replace(release, indexes=wanted.indexes)))
        if not best or not best.uploaded:
            return self.resolve(wanted, None)
        for delay in AFTER_UPLOAD[:-1]:
            with suppress(Unresolvable):
                return self.resolve(wanted, best.uploaded + delay)
        return self.resolve(wanted, best.uploaded + AFTER_UPLOAD[-1])

    def resolve(self, wanted: Wanted, instant: datetime | None) -> Snapshot:
        data = self.resolver.resolve(wanted, instant)
        snapshot = pylock.read(data, open_document(os.devnull), replace(self.target, extras=(), groups=()))
        entries = {normalise(entry["name"]): entry for entry in data.get("packages", [])}
        packages = []
        for package in snapshot.packages:
            entry = entries[package.name]
            files = [*entry.get("wheels", []), *([entry["sdist"]] if "sdist" in entry else [])]
            if files:
                names = [unquote((each.get("url") or each["path"]).rpartition("/")[2]) for each in files]
                best = max(names, key=lambda name: self.bench.interpreter.preference(name) or (-(10**9), 0))
                as_of = None if package.name in self.bench.uv.undated else instant
                package = Package(
                    package.name, package.version, indexes=wanted.indexes, file=best if instant else None, as_of=as_of
                )
            packages.append(package)
        return Snapshot(timestamp(instant) if instant else "now", tuple(packages), instant=instant)

    def with_tools(self, mix: Mix) -> Mix:
        """Build each source release as of its instant, and add the tools that it used to the mix."""
        store = self.bench.store
        for package in mix.installed:
            if package.is_built and package.as_of:
                self.bench.working(f"building {package.requirement} as of {timestamp(package.as_of)}")
                store.forget(package)
                built = store.fetch([package])[package]
                if not isinstance(built, Unavailable):
                    tool = Package("", indexes=package.indexes, builds=package.name, as_of=package.as_of)
                    tools = frozenset(replace(tool, name=name, version=version) for name, version in built.tools)
                    store.remember(package, tools, built)
                    mix = mix.swap({each.key: each for each in tools})
        return mix

    def estimate_instant(self, snapshot: Snapshot) -> datetime | None:
        """A lock is at least as young as its youngest release."""
        if snapshot.instant:
            return snapshot.instant
        with ThreadPoolExecutor(8) as pool:
            listings = list(pool.map(self.bench.releases.files_of, snapshot.packages))
        published = [min(times) for files in listings if (times := [each.uploaded for each in files if each.uploaded])]
        return max(published) + timedelta(hours=1) if published else None

    def mix_at(self, waypoint: Waypoint, like: Mix) -> Mix | None:
        """`like` supplies what resolving does not: the project, held packages, and which build tools to track."""
        try:
            if waypoint.release:
                mix = self._with_release(waypoint.release).mix
            else:
                mix = self.resolve(self._wanted(), waypoint.instant).mix
        except Unresolvable:
            return None
        mix = self.with_tools(mix.swap({name: like.get(name) for name in map(normalise, self.options.hold)}))
        untracked = {each.key: None for each in mix.packages if each.builds and not like.get(each.key)}
        lacking = {each.key: each for each in like.packages if (each.builds and not mix.get(each.key)) or each.editable}
        return mix.swap({**untracked, **lacking})

    def releases_between(self, old: Package, new: Package) -> tuple[Waypoint, ...]:
        ends = [version for each in (old, new) if (version := parse_version(each.version))]
        early = any(version.is_prerelease for version in ends)
        found = [
            Waypoint(None, replace(release.package, extras=new.extras))
            for release in self.bench.releases.of(Change(old, new))
            if (version := parse_version(release.package.version))
            and min(ends) < version < max(ends)
            and (early or not version.is_prerelease)
            and (self.options.include_yanked or not release.yanked)
        ]
        return tuple(found if ends[0] < ends[1] else found[::-1])

    def uploads_between(self, good: Mix, bad: Mix, start: datetime, end: datetime) -> tuple[Waypoint, ...]:
        """An instant strictly between each two uploads that could have mattered."""
        self.bench.working("listing uploads")
        with ThreadPoolExecutor(8) as pool:
            listings = list(
                pool.map(
                    self.bench.releases.files,
                    [change.either for change in good.changes_to(bad) if not change.either.url],
                )
            )
        files = (file for listing in listings for files in listing.values() for file in files)
        usable = (file.uploaded for file in files if self.bench.interpreter.preference(file.name) and not file.yanked)
        times = sorted({time for time in usable if time and min(start, end) <= time < max(start, end)})
        found = [
            Waypoint(earlier + (later - earlier) / 2)
            for earlier, later in pairwise(times)
            if later - earlier > 2 * MOMENT
        ]
        return tuple(found if start < end else found[::-1])
