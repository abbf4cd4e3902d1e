"""Ranks the changes from the failure's text. It unpacks wheels to read them, and runs and builds nothing."""

from __future__ import annotations

from contextlib import closing
from dataclasses import replace
from datetime import datetime, timezone

from bisect_deps.commands.parts.installable import fetchable, learn_logins
from bisect_deps.commands.parts.invocation import Invocation, invoked, open_resolver
from bisect_deps.commands.parts.ranking import Ranker, ReportedFailure
from bisect_deps.index.sizes import Sizes
from bisect_deps.installs.room import Room
from bisect_deps.installs.store import Store
from bisect_deps.installs.wheel_store import WheelStore
from bisect_deps.model.events import Listener
from bisect_deps.model.options import Options
from bisect_deps.model.packages import normalise
from bisect_deps.model.rankings import RankedChange, Ranking
from bisect_deps.model.sides import Sides
from bisect_deps.report.suspects_table import MOST_SHOWN
from bisect_deps.sides.comparing import comparable
from bisect_deps.sides.finding.choosing import choices
from bisect_deps.sides.loading import load_recorded_sides
from bisect_deps.sides.resolving import Resolver
from bisect_deps.snapshots.ci.pairing import Pair, paired
from bisect_deps.trials.workspace import Workspace


def suspects(good: str | None, bad: str | None, options: Options, listener: Listener | None) -> Ranking:
    choice = choices(good, bad, options)[0]
    with paired(choice.good, choice.bad, listener) as pair, invoked(choice.options, listener) as invocation:
        invocation.uv.refuses_builds = True
        for token in pair.tokens:
            invocation.redactor.add(token)
        for note in choice.notes:
            invocation.announcer.note(note)
        ranked = _rank(replace(invocation, sides=(pair.good, pair.bad)), pair)
        return invocation.redactor.everywhere(Ranking(ranked, invocation.announcer.notes))


def _rank(invocation: Invocation, pair: Pair) -> list[RankedChange]:
    options, announcer = invocation.options, invocation.announcer
    loaded = load_recorded_sides(pair.good, pair.bad, options, invocation.uv, announcer, pair.read)
    learn_logins(invocation, loaded.snapshots.values())
    resolver = open_resolver(invocation, loaded.pythons.trial, lambda: datetime.now(timezone.utc))
    store = _open_store(invocation, resolver)
    snapshots = []
    for side in pair.good, pair.bad:
        snapshot = loaded.snapshots.get(side)
        if snapshot is None:
            announcer.note(f"{side} is resolved from wheels alone, so a bisection may find other versions")
            snapshot = resolver.side(side)
        snapshots.append(fetchable(invocation, store.base, resolver.releases, snapshot))
    good, bad = snapshots
    reported = ReportedFailure.of(options, good, bad)
    sides = comparable(good, bad)
    if not sides.changes:
        return []
    if not reported.text.strip():
        announcer.warning(f"{options.error or bad.source} shows no failure; give its text with --error FILE")

    announcer.working("reading the releases' files")
    ranker = Ranker(store, resolver, _worth_fetching(sides, reported, store), reported)
    if ranker.unread:
        names = ", ".join(change.key.name for change in ranker.unread)
        announcer.note(f"the files of these were not compared, since a side has no wheel to be had: {names}")
    return ranker.ranked(with_release=MOST_SHOWN)


def _open_store(invocation: Invocation, resolver: Resolver) -> Store:
    workspace = invocation.cleanup.enter_context(closing(Workspace(invocation.state / "work")))
    store = WheelStore(invocation.uv, resolver.python, None, workspace.subfolder("store"))
    store.before_fetch = Room(Sizes(resolver.releases), workspace.folder.parent, invocation.announcer).check
    return store


def _worth_fetching(sides: Sides, reported: ReportedFailure, store: Store) -> Sides:
    """Leave out the unchanged packages that the failure does not name, unless a frame is then left with no owner."""
    text = normalise(f"{reported.command}\n{reported.text}")
    idle = {package for package in sides.good.packages & sides.bad.packages if package.name not in text}
    fewer = Sides(
        replace(sides.good, packages=sides.good.packages - idle), replace(sides.bad, packages=sides.bad.packages - idle)
    )
    failed = reported.as_run(store.contents(fewer.bad), stdlib="")
    frames = [frame for raised in failed.chain for frame in raised.frames if "-packages/" in frame.file]
    if all(failed.owner_of(frame) for frame in frames):
        return fewer
    return sides
