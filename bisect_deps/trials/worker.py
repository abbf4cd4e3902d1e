"""One trial, from mix to observation."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from dataclasses import asdict, replace
from pathlib import Path

from bisect_deps.installs.contents import Broken, Contents, Unavailable, installed_in
from bisect_deps.installs.store import Store
from bisect_deps.model.errors import BisectError
from bisect_deps.model.observations import Observation, Stage
from bisect_deps.trials.environment import variables
from bisect_deps.trials.environment.imports import read_imports
from bisect_deps.trials.environment.venv import Venv
from bisect_deps.trials.jobs import Job, Site
from bisect_deps.trials.process.output import Output
from bisect_deps.trials.process.supervised import LONG_SILENCE, Supervised
from bisect_deps.trials.workspace import Workspace, remove_tree

GRACE = 3.0  # for processes to end by themselves, before they count as leaked


class Worker:
    """Runs one slot's trials, one after another."""

    def __init__(self, site: Site, store: Store, workspace: Workspace, slot: int, note: Callable[[str], None]) -> None:
        self.site, self.store, self.workspace, self.note = site, store, workspace, note
        self.venv = Venv(store.uv, site.interpreter.executable, workspace.subfolder(f"slot-{slot}"))

    def run(self, job: Job, devices: Mapping[str, str], stop: threading.Event) -> Observation:
        """`devices` holds the variables that choose the trial's GPUs."""
        began, folder = time.monotonic(), self.workspace.short / str(job.number)
        with ExitStack() as cleanup:
            cleanup.callback(remove_tree, folder)
            output = cleanup.enter_context(closing(Output(job.check, Path(job.log), self.site.redactor)))
            supervised = cleanup.enter_context(closing(Supervised()))
            seen = Observation(Stage.INSTALL, log=job.log, gpus=devices.get("CUDA_VISIBLE_DEVICES"))
            for package, fetched in self.store.fetch_mix(job.mix).items():
                if isinstance(fetched, Broken | Unavailable):
                    text = fetched.output if isinstance(fetched, Broken) else fetched.message
                    output.feed(f"{package.requirement} cannot be installed\n{text}\n".encode())
                    stage = Stage.INSTALL if isinstance(fetched, Broken) else Stage.FETCH
                    return replace(
                        seen, stage=stage, exit_code=1, output=output.text, expected=output.matches.get("expect")
                    )
            packages = self._prepare(job, folder)
            libraries = variables.wheel_libraries(packages.values()) if job.mix.wheel_libs else []
            changes = {**variables.changes_for(self.site, self.venv, folder, libraries), **devices}
            seen = replace(
                seen, variables=self.site.redactor.everywhere(changes), install_seconds=time.monotonic() - began
            )
            environ, since = variables.applied(self.site.environ, changes), time.time_ns()
            if job.check.setup and not stop.is_set():
                seen = self._set_up(job, seen, environ, output, stop)
            if stop.is_set() or (job.check.setup and seen.exit_code != 0):
                return replace(seen, exit_code=None, timed_out=False) if stop.is_set() else seen
            before = installed_in(self.venv.site)
            seen = self._execute(supervised, Stage.CANARY, job, seen, environ, output, stop)
            if not seen.cancelled:
                self._refuse_changes(job, before, "the canary")
            if self.site.base:
                self.venv.check_base_is_intact(since)
            imports = read_imports(folder / ".imports", self.venv, self.site.interpreter.stdlib, packages)
            return replace(seen, **asdict(imports))

    def _prepare(self, job: Job, folder: Path) -> dict[str, Contents]:
        beneath = {name: each for name, each in self.store.base.packages.items() if name not in job.searched}
        packages = {**beneath, **self.store.contents(job.mix)}
        self.venv.sync(packages, job.mix.winners, self.store.base.loose_files)
        if job.check.metric:  # a time that is measured must not depend on what earlier trials compiled
            remove_tree(self.venv.bytecode)
        for name in "tmp", ".imports":
            (folder / name).mkdir(parents=True)
        for name, text in job.check.files.items():
            (folder / name).write_text(text)
        return packages

    def _set_up(
        self, job: Job, seen: Observation, environ: dict[str, str], output: Output, stop: threading.Event
    ) -> Observation:
        before = installed_in(self.venv.site)
        seen = self._execute(Supervised(), Stage.SETUP, job, seen, environ, output, stop)
        if seen.exit_code != 0:
            return seen
        output.restart()
        self._refuse_changes(job, before, "--setup")
        after = installed_in(self.venv.site)
        moved = sorted(name for name in before.keys() | after.keys() if before.get(name) != after.get(name))
        changes = [
            f"installed {after[name].removesuffix('.dist-info')}" if name in after else f"removed {name}"
            for name in moved
        ]
        theirs = {path for name, each in self.store.contents(job.mix).items() if name in moved for path in each.files}
        touched = {"/".join(path.split("/")[:2]) for path in self.venv.edits() if path not in theirs}
        changes += [f"changed or removed {path}" for path in sorted(touched)[:20]]
        for trace in Path(environ["BISECT_DEPS_TRIAL_DIR"], ".imports").glob("*"):
            trace.unlink()
        return replace(seen, setup_changes=changes, install_seconds=seen.install_seconds + seen.seconds)

    def _execute(
        self,
        supervised: Supervised,
        stage: Stage,
        job: Job,
        seen: Observation,
        environ: dict[str, str],
        output: Output,
        stop: threading.Event,
    ) -> Observation:
        def on_silence() -> None:
            self.note(
                f"trial {job.number} has been silent for {LONG_SILENCE:g} s; if it hangs, --timeout SECONDS makes a "
                f"hang a failure (log: {job.log})"
            )

        check = job.check
        command = check.setup if stage is Stage.SETUP and check.setup else check.command
        limits = (check.timeout, GRACE * check.fail_on_leak) if stage is Stage.CANARY else (None, 0.0)
        ended = supervised.run((command, check.directory, environ), limits, output, stop, on_silence)
        return replace(
            seen,
            **{**asdict(ended), "survivors": self.site.redactor.everywhere(ended.survivors)},
            stage=stage,
            output=output.text,
            expected=output.matches.get("expect"),
            skipped_on=output.matches.get("skip_on"),
            metric=output.matches.get("metric"),
        )

    def _refuse_changes(self, job: Job, before: Mapping[str, str], actor: str) -> None:
        after = installed_in(self.venv.site)
        for name in sorted(job.searched):
            if before.get(name, "").lower() != after.get(name, "").lower():
                was, now = (each.get(name, "nothing").removesuffix(".dist-info") for each in (before, after))
                raise BisectError(
                    f"{actor} changed {name}, which is being searched: the trial had {was}, and now has {now}. "
                    f"Take the install (such as `uv sync`) out of it, or leave the package alone with --hold {name}. "
                    f"Log: {job.log}"
                )
