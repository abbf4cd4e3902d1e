"""Builds the parts that run trials: first those that need no sides, and then those that do."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from bisect_deps.commands.parts.invocation import Invocation, open_journal, open_resolver
from bisect_deps.commands.parts.narrator import Narrator
from bisect_deps.index.releases import Releases
from bisect_deps.index.sizes import Sizes
from bisect_deps.installs.clashes import KnownSide
from bisect_deps.installs.library import Library
from bisect_deps.installs.lock import LockWriter
from bisect_deps.installs.metadata import Requirements
from bisect_deps.installs.plans import Planner, RemotePlanner
from bisect_deps.installs.prefetching import Prefetcher
from bisect_deps.installs.remote_store import RemoteStore
from bisect_deps.installs.room import Room
from bisect_deps.installs.store import Store
from bisect_deps.model.errors import BisectError
from bisect_deps.model.events import Listener
from bisect_deps.model.options import Options
from bisect_deps.model.runs import RunLog
from bisect_deps.pins.checking.checker import Checker
from bisect_deps.search.judges.plain import MakeJudge
from bisect_deps.sides.pythons import Pythons
from bisect_deps.sides.resolving import Resolver
from bisect_deps.trials.jobs import Check, Host
from bisect_deps.trials.journal.file import Journal
from bisect_deps.trials.journal.keys import commands_of, settings_key
from bisect_deps.trials.pools.gpus import Driver
from bisect_deps.trials.pools.opening import open_local_pool, open_ray_pool
from bisect_deps.trials.recipes import find_recipe
from bisect_deps.trials.scheduler import Scheduler
from bisect_deps.trials.tree.watch import TreeWatch
from bisect_deps.trials.workspace import Workspace


@dataclass(frozen=True)
class Groundwork:
    """The parts that it takes to load and fetch the sides."""

    check: Check
    host: Host
    workspace: Workspace
    store: Store
    journal: Journal
    resolver: Resolver


@dataclass(frozen=True)
class TrialParts:
    """The parts that it takes to test mixes of the sides."""

    planner: Planner
    requirements: Requirements
    library: Library
    scheduler: Scheduler
    driver: Driver | None


def check_for(options: Options) -> Check:
    """Describe how a mix is judged, by a canary that runs in the current directory."""
    if options.remote and options.recipe:
        raise BisectError("a recipe runs in a venv here, so --remote needs a --canary that installs $BISECT_DEPS_LOCK")
    if options.remote and options.base_env:
        raise BisectError("--remote builds no venv to layer over --base-env; have the canary install over it instead")
    command = options.canary or ""
    files = {}
    fail_on_leak = options.fail_on_leak
    if options.recipe:
        name, _, argument = options.recipe.partition(":")
        recipe = find_recipe(name)
        command = recipe.command(argument)
        files[recipe.file] = recipe.source
        fail_on_leak = fail_on_leak or recipe.fail_on_leak
    if not command.strip():
        raise BisectError(
            "no canary was given; name a command that passes on GOOD and fails on BAD with "
            "--canary CMD, or --recipe NAME (see `bisect-deps recipes`)"
        )
    return Check(
        command=command,
        directory=os.getcwd(),
        files=files,
        setup=options.setup,
        timeout=options.timeout,
        expect=options.expect,
        skip_on=options.skip_on,
        metric=options.metric,
        fail_on_leak=fail_on_leak,
    )


def lay_groundwork(invocation: Invocation, check: Check, pythons: Pythons, purpose: str) -> Groundwork:
    """`purpose` keeps the journals of different commands apart."""
    options = invocation.options
    host = Host(
        pythons.trial, pythons.base, invocation.uv.access, invocation.environ, invocation.redactor, options.remote
    )
    workspace = invocation.cleanup.enter_context(closing(Workspace(invocation.state / "work")))
    (workspace.folder / ".gitignore").write_text("*\n")  # git and Ray pass it by, should it be in the project
    store = _open_store(invocation, pythons, workspace.subfolder("store"))

    python_path = [folder for folder in host.environ.get("PYTHONPATH", "").split(os.pathsep) if os.path.isdir(folder)]
    code_folders = [options.project or ".", *python_path]
    settings = settings_key(purpose, check, options, host, store.base.packages)
    journal = open_journal(invocation, settings, commands_of(check, options), code_folders)
    resolver = open_resolver(invocation, pythons.trial, journal.now)
    store.before_fetch = Room(Sizes(resolver.releases), workspace.folder.parent, invocation.announcer).check
    return Groundwork(check, host, workspace, store, journal, resolver)


def _open_store(invocation: Invocation, pythons: Pythons, folder: Path) -> Store:
    if not invocation.options.remote:
        return Store(invocation.uv, pythons.trial, pythons.base, folder)
    releases = invocation.cleanup.enter_context(closing(Releases(invocation.uv, pythons.trial, invocation.redactor)))
    return RemoteStore(releases, folder, invocation.announcer)


def open_trials(
    invocation: Invocation,
    groundwork: Groundwork,
    sides: Sequence[KnownSide],
    searched: frozenset[str],
    make_judge: MakeJudge,
) -> TrialParts:
    """GOOD is the first of the sides, and BAD the last. `searched` names the packages in question."""
    options, announcer, cleanup = invocation.options, invocation.announcer, invocation.cleanup
    store, resolver = groundwork.store, groundwork.resolver
    planner = _planner_for(store, sides, searched, announcer)
    locks = LockWriter(resolver.releases, invocation.redactor)
    if options.remote:
        locks = replace(locks, relative_to=Path(groundwork.check.directory))
    requirements = Requirements(store, resolver.target.markers(), [side.mix for side in sides])
    library = Library(store, resolver.releases, requirements, planner, sides[-1].mix, announcer)

    cleanup.callback(_note_last_writes, groundwork.journal)  # once the pool is closed
    if options.backend == "ray":
        opened = open_ray_pool(options, groundwork.check, groundwork.host, announcer)
    else:
        ours = [str(invocation.state), *options.outputs]
        tree = TreeWatch(groundwork.check, ours, groundwork.workspace, announcer.note)
        opened = open_local_pool(options, groundwork.host, store, groundwork.workspace, tree, announcer)
    log = RunLog()
    scheduler = Scheduler(
        check=groundwork.check,
        planner=planner,
        locks=locks,
        journal=groundwork.journal,
        pool=cleanup.enter_context(closing(opened.pool)),
        prefetcher=cleanup.enter_context(closing(Prefetcher(store))),
        log=log,
        observer=Narrator(announcer, log, make_judge),
        logs_folder=invocation.state / "logs",
        searched=searched,
    )
    return TrialParts(planner, requirements, library, scheduler, opened.driver)


def _planner_for(store: Store, sides: Sequence[KnownSide], searched: frozenset[str], listener: Listener) -> Planner:
    if not isinstance(store, RemoteStore):
        return Planner(store, sides)
    store.expect_reading(searched)
    planner = RemotePlanner(store, sides)
    for warning in planner.warnings():
        listener.warning(warning)
    return planner


def open_checker(invocation: Invocation, groundwork: Groundwork) -> Checker:
    resolver = groundwork.resolver
    scratch = groundwork.workspace.subfolder("scratch")
    return Checker(invocation.uv, resolver.python, resolver.target, invocation.environ, scratch, invocation.announcer)


def _note_last_writes(journal: Journal) -> None:
    with suppress(OSError):
        journal.note_writes()
