"""One trial, from mix to observation."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from bisect_deps.installs.contents import Broken, Contents, Unavailable
from bisect_deps.installs.store import Store
from bisect_deps.model.observations import Observation, Stage
from bisect_deps.model.packages import Package
from bisect_deps.trials.environment import variables
from bisect_deps.trials.environment.edits import EditWatch
from bisect_deps.trials.environment.functions import ask_for_functions, read_functions
from bisect_deps.trials.environment.imports import TRACES, discard_traces
from bisect_deps.trials.environment.interface import Environment, InstallPlan
from bisect_deps.trials.environment.usage import used_trial
from bisect_deps.trials.environment.venv import Venv
from bisect_deps.trials.jobs import Check, Host, Job
from bisect_deps.trials.process.output import Output
from bisect_deps.trials.process.supervised import LONG_SILENCE, Command, Supervised
from bisect_deps.trials.remote import LOCK_VARIABLE
from bisect_deps.trials.runners.installer import write_installer
from bisect_deps.trials.runners.settings import install_hooks, may_start_tox_or_nox
from bisect_deps.trials.runners.sources import source_of
from bisect_deps.trials.signs.watching import SignWatch
from bisect_deps.trials.suites.records import ask_for_record, read_record
from bisect_deps.trials.tree.copy import TreeCopy
from bisect_deps.trials.tree.watch import TreeWatch
from bisect_deps.trials.workspace import Workspace, remove_tree

GRACE = 3.0  # seconds for processes to end by themselves, before they count as leaked


@dataclass(frozen=True)
class _Trial:
    """A job under way, and what it holds until it ends."""

    job: Job
    devices: Mapping[str, str]
    stop: threading.Event
    began: float  # by the monotonic clock
    folder: Path
    output: Output
    canary_supervisor: Supervised
    copy: TreeCopy | None  # of the user's tree, if the trial runs in one

    @property
    def lock(self) -> Path:
        return self.folder / "mix-requirements.txt"

    @property
    def gpus(self) -> str | None:
        return self.devices.get("CUDA_VISIBLE_DEVICES")


@dataclass(frozen=True)
class _Installed:
    """A mix that is in place, and ready for commands."""

    packages: Mapping[str, Contents]  # the base environment's included
    environ: Mapping[str, str]
    finished_ns: int  # by the wall clock, as the times of files are
    seen: Observation


class Worker:
    """Runs one slot's trials, one after another, in one environment."""

    def __init__(
        self,
        host: Host,
        store: Store,
        workspace: Workspace,
        slot: int,
        note: Callable[[str], None],
        tree: TreeWatch | None = None,
    ) -> None:
        self.host = host
        self.discarded_runs = 0  # of the canary, because another trial changed the tree under them
        self._slot = slot
        self._tree = tree
        self._store = store
        self._workspace = workspace
        self._note = note
        folder = workspace.subfolder(f"slot-{slot}")
        users_path = host.environ.get("PATH", "")
        has_base = host.base is not None
        self._environment: Environment = Venv(store.uv, host.interpreter, folder, users_path, has_base=has_base)

    def run(self, job: Job, devices: Mapping[str, str], stop: threading.Event) -> Observation:
        """Run one trial. `devices` holds the variables that choose its GPUs, and setting `stop` cancels it."""
        if not self._tree:
            return self._run_once(job, devices, stop, None)
        while True:
            seen = self._run_once(job, devices, stop, self._tree.enter(self._slot))
            if self._tree.leave(self._slot) or seen.cancelled:
                return seen
            if seen.stage is Stage.CANARY:
                self.discarded_runs += 1

    def _run_once(
        self, job: Job, devices: Mapping[str, str], stop: threading.Event, copy: TreeCopy | None
    ) -> Observation:
        with self._open_trial(job, devices, stop, copy) as trial:
            run = self._run_without_venv if self.host.remote else self._run_in_venv
            seen = run(trial)
            if copy and seen.stage is Stage.CANARY:
                return copy.with_users_paths(seen)
            return seen

    def _run_in_venv(self, trial: _Trial) -> Observation:
        if failure := self._fetch(trial):
            return failure
        installed = self._install(trial)
        seen = self._run_setup(trial, installed)
        if trial.stop.is_set():
            return _as_cancelled(seen)
        if trial.job.check.setup and seen.exit_code != 0:
            return seen
        seen = self._run_canary(trial, installed, seen)
        seen = _add_functions(trial, installed, seen)
        return self._add_imports(trial, installed, seen)

    def _run_without_venv(self, trial: _Trial) -> Observation:
        """Run commands that install the mix themselves.

        They get no other paths of ours, since `srun` would hand those to a machine that does not have them.
        """
        check = trial.job.check
        _fill_folder(trial)
        changes = {LOCK_VARIABLE: str(trial.lock), "BISECT_DEPS_TRIAL_DIR": str(trial.folder), **trial.devices}
        environ = variables.applied(self.host.environ, changes)
        if trial.copy:
            environ = trial.copy.redirect_variables(environ)
        seen = Observation(Stage.SETUP, log=trial.job.log, gpus=trial.gpus, variables=changes, remote=True)
        if LOCK_VARIABLE not in source_of(check):
            seen = replace(seen, used_trial=False)
        if check.setup:
            seen = self._execute(trial, Supervised(), Command(check.setup, check.directory, environ), seen)
            if seen.exit_code != 0:
                return seen
            trial.output.restart()
        seen = replace(seen, stage=Stage.CANARY, install_seconds=seen.seconds)
        return self._execute(trial, trial.canary_supervisor, _canary_command(check, environ), seen)

    @contextmanager
    def _open_trial(
        self, job: Job, devices: Mapping[str, str], stop: threading.Event, copy: TreeCopy | None
    ) -> Iterator[_Trial]:
        copy_prefix = ""
        if copy:
            job = replace(job, check=copy.redirect_check(job.check))
            copy_prefix = copy.prefix
        began = time.monotonic()
        folder = self._workspace.short_folder / str(job.number)
        with ExitStack() as cleanup:
            cleanup.callback(remove_tree, folder)
            output = cleanup.enter_context(closing(Output(job.check, Path(job.log), self.host.redactor, copy_prefix)))
            supervisor = cleanup.enter_context(closing(Supervised()))  # it starts up while we install
            yield _Trial(job, devices, stop, began, folder, output, supervisor, copy)

    def _fetch(self, trial: _Trial) -> Observation | None:
        """Get the mix's releases into the store. Return the trial's observation if one of them cannot be had."""
        for package, fetched in self._store.fetch_mix(trial.job.mix).items():
            if isinstance(fetched, Unavailable):
                return _not_installable(trial, package, Stage.FETCH, fetched.message)
            if isinstance(fetched, Broken):
                return _not_installable(trial, package, Stage.INSTALL, fetched.output)
        return None

    def _install(self, trial: _Trial) -> _Installed:
        """Fill the environment and the trial's folder, and work out the variables that its commands get."""
        job = trial.job
        plan = self._plan(job)
        self._environment.sync(plan)
        if job.check.metric:  # a time that is measured must not depend on what earlier trials compiled
            self._environment.clear_bytecode()
        _fill_folder(trial)

        libraries = []
        if job.mix.wheel_libs:
            libraries = variables.wheel_libraries(plan.packages.values())
        changes = variables.changes_for(self.host, self._environment, trial.folder, libraries)
        changes.update(trial.devices)
        changes[LOCK_VARIABLE] = str(trial.lock)
        write_installer(trial.folder, self._environment.root, job.searched.union(plan.packages))
        if may_start_tox_or_nox(job.check):
            changes.update(install_hooks(self.host.environ, changes, trial.folder))
        environ = variables.applied(self.host.environ, changes)
        if trial.copy:
            trial.copy.redirect_editable_installs(self._environment.site_packages)
            environ = trial.copy.redirect_variables(environ)
        seen = Observation(
            Stage.INSTALL,
            log=job.log,
            gpus=trial.gpus,
            variables=self.host.redactor.everywhere(changes),
            install_seconds=time.monotonic() - trial.began,
        )
        return _Installed(plan.packages, environ, time.time_ns(), seen)

    def _plan(self, job: Job) -> InstallPlan:
        """Lay the mix over the base environment. A searched package that the mix lacks must be absent."""
        base = self._store.base
        packages = {name: contents for name, contents in base.packages.items() if name not in job.searched}
        packages.update(self._store.contents(job.mix))
        return InstallPlan(packages, job.mix.winners, base.loose_files)

    def _run_setup(self, trial: _Trial, installed: _Installed) -> Observation:
        """Run --setup, if there is one, and record what it changed."""
        check = trial.job.check
        if not check.setup or trial.stop.is_set():
            return installed.seen
        watch = EditWatch(self._environment)
        command = Command(check.setup, check.directory, installed.environ)
        seen = self._execute(trial, Supervised(), command, replace(installed.seen, stage=Stage.SETUP))
        if seen.exit_code != 0:
            return seen

        watch.refuse_changes_to_searched(trial.job, "--setup")
        changes = watch.describe_changes(self._store.contents(trial.job.mix))
        # What the setup printed and imported says nothing about the canary.
        trial.output.restart()
        discard_traces(trial.folder)
        return replace(seen, setup_changes=changes, install_seconds=seen.install_seconds + seen.seconds)

    def _run_canary(self, trial: _Trial, installed: _Installed, seen: Observation) -> Observation:
        """Run the canary, and raise BisectError if it changed files that it must leave alone."""
        check = trial.job.check
        watch = EditWatch(self._environment)
        command = _canary_command(check, installed.environ)
        if not check.expect and not check.metric:  # those judge by the output, which must be the command's own
            copy_prefix = trial.copy.prefix if trial.copy else ""
            ask_for_record(trial.folder, trial.job.only, check.directory, copy_prefix)
        if not check.metric:  # tracing takes a little time and memory, which a metric would count
            ask_for_functions(trial.folder)
        with SignWatch(trial.job, trial.folder, self._environment.site_packages, installed.packages) as signs:
            seen = self._execute(trial, trial.canary_supervisor, command, replace(seen, stage=Stage.CANARY))
            seen = signs.added_to(seen, self.host.redactor)
        seen = replace(seen, suite=self.host.redactor.everywhere(read_record(trial.folder)))
        if not seen.cancelled:
            watch.refuse_changes_to_searched(trial.job, "the canary")
        if self.host.base:
            self._environment.check_base_is_intact(installed.finished_ns)
        return seen

    def _add_imports(self, trial: _Trial, installed: _Installed, seen: Observation) -> Observation:
        imports = self._environment.collect_imports(trial.folder, installed.packages)
        seen = replace(seen, loaded=imports.loaded, shadowed=imports.shadowed, elsewhere=imports.elsewhere)
        return replace(seen, used_trial=used_trial(seen, trial.job.check, installed.packages))

    def _execute(self, trial: _Trial, supervisor: Supervised, command: Command, seen: Observation) -> Observation:
        """Run a command, and return `seen` with how it ended and what it printed."""
        output = trial.output
        ended = supervisor.run(command, output, trial.stop, on_silence=partial(self._note_silence, trial.job, command))
        return replace(
            seen,
            exit_code=ended.exit_code,
            timed_out=ended.timed_out,
            survivors=self.host.redactor.everywhere(ended.survivors),
            seconds=ended.seconds,
            output=output.text,
            expected=output.expected,
            skipped_on=output.skipped_on,
            metric=output.metric,
        )

    def _note_silence(self, job: Job, command: Command) -> None:
        if command.timeout:  # a hang will end by itself
            return
        self._note(
            f"trial {job.number} has been silent for {LONG_SILENCE:g} s; if it hangs, --timeout SECONDS makes a "
            f"hang a failure (log: {job.log})"
        )


def _add_functions(trial: _Trial, installed: _Installed, seen: Observation) -> Observation:
    """Add the functions that ran. Only a failure's are ever read, so the journal is spared those of a plain pass."""
    if seen.exit_code == 0 and not seen.survivors and not trial.job.check.expect:
        return seen
    searched = {name: contents for name, contents in installed.packages.items() if name in trial.job.searched}
    return replace(seen, functions=read_functions(trial.folder, searched))


def _canary_command(check: Check, environ: Mapping[str, str]) -> Command:
    grace = GRACE if check.fail_on_leak else 0.0
    return Command(check.command, check.directory, environ, timeout=check.timeout, grace=grace)


def _not_installable(trial: _Trial, package: Package, stage: Stage, cause: str) -> Observation:
    output = trial.output
    output.feed(f"{package.requirement} cannot be installed\n{cause}\n".encode())
    return Observation(
        stage, exit_code=1, output=output.text, expected=output.expected, gpus=trial.gpus, log=trial.job.log
    )


def _fill_folder(trial: _Trial) -> None:
    for name in variables.TEMPORARY_FILES, TRACES:
        (trial.folder / name).mkdir(parents=True)
    trial.lock.write_text(trial.job.lock, encoding="utf-8")
    for name, text in trial.job.check.files.items():
        (trial.folder / name).write_text(text)


def _as_cancelled(seen: Observation) -> Observation:
    return replace(seen, exit_code=None, timed_out=False)
