"""From two snapshots to the two mixes that the search runs between. Everything is fetched before any canary runs."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote, urlsplit

from bisect_deps.engine.bench import Bench
from bisect_deps.engine.sides import comparable
from bisect_deps.engine.timeline import Timeline
from bisect_deps.index.uv import timestamp
from bisect_deps.installs.contents import Broken, Unavailable
from bisect_deps.model.errors import BisectError, input_error
from bisect_deps.model.packages import Indexes, Mix, Package, Snapshot, normalise
from bisect_deps.search.answers import Problem
from bisect_deps.search.requests import Waypoint
from bisect_deps.snapshots.instants import is_instant, parse_instant, parse_release
from bisect_deps.snapshots.projects import is_project, project_name
from bisect_deps.snapshots.sources import index_named


def names_in(values: tuple[str, ...]) -> list[frozenset[str]]:
    return [frozenset(normalise(name.strip()) for name in value.split(",") if name.strip()) for value in values]


def with_project(bench: Bench, snapshot: Snapshot) -> Snapshot:
    """The project as it stands in the tree, in place of whatever the side recorded for it."""
    asked = bench.options.project
    folder = Path(asked or ".").resolve()
    if asked and not is_project(folder):
        raise input_error(asked, None, "--project needs a folder with a pyproject.toml or setup.py")
    own = Package(project_name(folder), url=folder.as_uri(), editable=True) if is_project(folder) else None
    packages = {package.key: package for package in snapshot.packages}
    for package in snapshot.packages:
        if bench.store.base.match(package):
            continue
        if own and package.name == own.name and package.url and not package.url.endswith((".whl", ".tar.gz")):
            packages[own.key] = replace(own, extras=package.extras)
        elif package.is_local and not is_project(Path(unquote(urlsplit(package.url or "").path))):
            bench.note(f"{package.name} is left out of the trials: {package.url} is no project on this machine")
            del packages[package.key]
    return replace(snapshot, packages=tuple({**packages, **({own.key: own} if own and asked else {})}.values()))


def with_mirror(bench: Bench, snapshot: Snapshot) -> Snapshot:
    """--index-url stands in for the default index, also where a lock spells that one out."""
    if not bench.options.index_url or not any(package.indexes.exclusive for package in snapshot.packages):
        return snapshot
    default = index_named(bench.uv.default_index)
    packages = (replace(each, indexes=Indexes()) if each.indexes == default else each for each in snapshot.packages)
    return replace(snapshot, packages=tuple(packages))


def prepare(bench: Bench, timeline: Timeline, good: Snapshot, bad: Snapshot) -> Problem:
    options = bench.options
    held, together = frozenset().union(*names_in(options.hold)), names_in(options.together)
    old, new = comparable(good, bad)
    if unknown := sorted(name for name in held.union(*together) if not old.get(name) and not new.get(name)):
        raise BisectError(f"--hold or --together names {', '.join(unknown)}, which neither side has")
    old = _told_apart_by_hashes(bench, good.mix, old, new)
    for name in sorted(held):
        choices = bench.store.fetch(filter(None, [new.get(name), old.get(name)]))
        kept = next((each for each, fetched in choices.items() if not isinstance(fetched, Broken | Unavailable)), None)
        old, new = old.swap({name: kept}), new.swap({name: kept})
        bench.note(f"{name} is held at {kept.label}" if kept else f"{name} cannot be installed, and is left out")
    old, new = _dated(bench, timeline, (good, bad), (old, new))
    old, new = timeline.with_tools(old), timeline.with_tools(new)
    # A tool that only one side's build uses is no change of its own; as a constraint it does the other no harm.
    lone = {
        change.key: change.either
        for change in old.changes_to(new)
        if change.either.builds and not (change.good and change.bad)
    }
    old, new = (replace(mix.swap(lone), wheel_libs=not options.no_wheel_libs) for mix in (old, new))
    _refuse_unavailable(bench, old, new)
    waypoints = _waypoints(bench, timeline, (good, bad), (old, new))
    return Problem(old, new, tuple(together), held, waypoints, options.quick, options.include_yanked)


def _told_apart_by_hashes(bench: Bench, recorded: Mix, old: Mix, new: Mix) -> Mix:
    """Where BAD's lock allows a file that GOOD's does not, and it is the one installed, the release was rebuilt."""
    for package in recorded.installed:
        twin = new.get(package.key)
        if twin and twin == old.get(package.key) and package.hashes and twin.hashes - package.hashes:
            chosen = [bench.releases.file_of(side) for side in (package, twin)]
            if chosen[0] and chosen[0] != chosen[1]:
                old = old.swap({package.key: package})
    return old


def _dated(
    bench: Bench, timeline: Timeline, sides: tuple[Snapshot, Snapshot], mixes: tuple[Mix, Mix]
) -> tuple[Mix, Mix]:
    """Give a lock's packages the files and build tools of their day: all with --by time, else those that fail now."""
    (good, bad), (old, new) = sides, mixes
    bench.working(f"fetching {len(old.packages | new.packages)} releases")
    fetched = bench.store.fetch(each for each in [*old.installed, *new.installed] if not each.is_built)
    by_time = bench.options.by == "time"
    stale = [
        each
        for each in old.installed
        if not each.file and not each.url and (by_time or isinstance(fetched[each], Broken))
    ]
    then = timeline.estimate_instant(good) if stale else None
    if by_time and stale and not then:
        raise BisectError("--by time needs upload times, and the index gives none")
    if not then:
        return old, new
    later = parse_instant(bench.options.as_of, timeline.now()) if bench.options.as_of else bad.instant or timeline.now()
    what = "GOOD's files are chosen" if by_time else f"{stale[0].requirement} does not build today, so GOOD's is built"
    bench.note(f"{what} as of {timestamp(then)}")
    return (
        old.swap({each.key: bench.releases.dated(each, then) for each in stale}),
        new.swap({each.key: bench.releases.dated(each, later) for each in stale if each in new.packages}),
    )


def _refuse_unavailable(bench: Bench, old: Mix, new: Mix) -> None:
    fetched = {**bench.store.fetch_mix(old), **bench.store.fetch_mix(new)}
    missing = [f"  {each.requirement}: {why.message}" for each, why in fetched.items() if isinstance(why, Unavailable)]
    if missing:
        raise BisectError(
            f"these cannot be fetched for Python {bench.interpreter.version}:\n" + "\n".join(missing) + "\n"
            "Name their index (--extra-index-url, --find-links), choose another --python, supply them through "
            "--base-env, or keep them out of the search with --hold NAME."
        )


def _waypoints(
    bench: Bench, timeline: Timeline, sides: tuple[Snapshot, Snapshot], mixes: tuple[Mix, Mix]
) -> tuple[Waypoint, ...]:
    good, bad = sides
    first, last = parse_release(good.source), parse_release(bad.source)
    if first and last and first.name == last.name and not bench.options.quick and bench.options.by != "packages":
        own = mixes[1].get(last.name) or last
        return timeline.releases_between(replace(first, indexes=own.indexes), replace(last, indexes=own.indexes))
    if (
        bench.options.by == "time"
        and is_instant(good.source)
        and is_instant(bad.source)
        and good.instant
        and bad.instant
    ):
        return timeline.uploads_between(*mixes, good.instant, bad.instant)
    return ()
