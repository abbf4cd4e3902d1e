"""Drives a search: answers each of its requests until it returns."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import timedelta
from typing import Any, TypeVar

from bisect_deps.engine.clues import Scene
from bisect_deps.engine.needs import Needs
from bisect_deps.engine.runner import Runner
from bisect_deps.engine.timeline import Timeline
from bisect_deps.installs.contents import Broken, Contents, Unavailable
from bisect_deps.model.errors import BisectError
from bisect_deps.model.packages import Mix, Need, Package
from bisect_deps.search import requests

Value = TypeVar("Value")


class Server:
    def __init__(self, runner: Runner, timeline: Timeline) -> None:
        self.runner, self.timeline, self.bench = runner, timeline, runner.bench
        self.needs = Needs(self.bench.store, timeline.target, [runner.good, runner.bad])
        self._scenes: dict[Mix, Scene] = {}
        self._soon: tuple[Package, ...] = ()

    def drive(self, steps: requests.Steps[Value]) -> Value:
        reply = None
        while True:
            try:
                request = steps.send(reply)
            except StopIteration as stop:
                self.runner.stop()
                answer: Value = stop.value
                return answer
            reply = self._serve(request)

    def _serve(self, request: requests.Request) -> Any:
        match request:
            case requests.Run(mixes):
                soon, self._soon = self._soon, ()
                if soon:
                    self._in_background(lambda: self.bench.store.fetch(soon))
                return self.runner.run(mixes)
            case requests.Describe(packages):
                return self._describe(packages)
            case requests.ListReleases(change):
                return self.bench.releases.of(change)
            case requests.GatherClues(failing, changes):
                self.bench.working("reading the failure")
                return self.scene(failing).clues(changes)
            case requests.LocateClue(failing, packages):
                self.bench.working(f"comparing releases of {packages[0].name}")
                return self.scene(failing).locate(packages)
            case requests.Resolve(waypoint):
                self.bench.working("resolving")
                return self.timeline.mix_at(waypoint, like=self.runner.bad)
            case requests.Prefetch(packages):
                self._soon = packages
            case requests.Progress(suspects, runs_left):
                self.bench.listener.progress(suspects, runs_left)
        return None

    def scene(self, failing: Mix) -> Scene:
        if failing not in self._scenes:
            self._scenes[failing] = Scene(self.runner, self.needs, failing)
        return self._scenes[failing]

    def _in_background(self, work: Callable[[], object]) -> None:
        def attempt() -> None:
            with suppress(BisectError, OSError):  # if it matters, it will be asked for again and fail in the open
                work()

        thread = threading.Thread(target=attempt, daemon=True)
        thread.start()
        self.bench.cleanup.callback(thread.join)

    def _describe(self, packages: Sequence[Package]) -> dict[Package, list[Need] | None]:
        described: dict[Package, list[Need] | None] = {package: [] for package in packages}
        for package, fetched in self.bench.store.fetch(packages).items():
            if isinstance(fetched, Broken):
                fetched = self._built_in_its_day(package) or fetched
            if not isinstance(fetched, Broken):
                described[package] = None if isinstance(fetched, Unavailable) else self.needs.of(package, fetched)
        return described

    def _built_in_its_day(self, package: Package) -> Contents | None:
        """Not when BAD's failure is a build's: then today's tools are part of the question."""
        bench, bad = self.bench, self.runner.bad
        if package in bad.packages or package.as_of or len(bench.store.contents(bad)) < len(bad.installed):
            return None
        uploaded = min((file.uploaded for file in bench.releases.files_of(package) if file.uploaded), default=None)
        stand_in = bench.releases.dated(package, uploaded + timedelta(hours=1)) if uploaded else package
        fetched = bench.store.fetch([stand_in])[stand_in] if stand_in.is_built else None
        if not isinstance(fetched, Contents):
            return None
        bench.note(f"{package.requirement} does not build today, so it was built with the tools of its day")
        self.runner.plans.stand_ins[package] = stand_in
        return fetched
