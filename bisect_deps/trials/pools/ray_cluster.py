"""Runs trials as Ray tasks. Each builds its venv on its worker, in a shipped copy of the user's directory."""

from __future__ import annotations

import io
import logging
import os
import tempfile
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Any

from bisect_deps.index.uv import Uv
from bisect_deps.installs.store import Store
from bisect_deps.model.errors import BisectError
from bisect_deps.model.observations import Observation
from bisect_deps.model.options import Options
from bisect_deps.trials.jobs import Job, Site
from bisect_deps.trials.pools.gpus import Gpus
from bisect_deps.trials.worker import Worker
from bisect_deps.trials.workspace import Workspace

ATTEMPTS = 4
DEFAULT_JOBS = 4


class RayPool:
    def __init__(self, site: Site, options: Options, named: Sequence[str], note: Callable[[str], None]) -> None:
        """`named` holds the files that the canary names."""
        jobs, gpus = options.jobs, options.gpus_in_a_trial
        devices = (
            Gpus().slots(options.gpus, 1, site.environ) if options.gpus and "RAY_ADDRESS" not in os.environ else []
        )
        self.lost = 0
        self._site, self._named, self._note = site, list(named), note
        self._environ = dict(os.environ)
        self._running: dict[Any, tuple[Job, int]] = {}
        # Under `uv run`, Ray would otherwise have each worker sync the user's project.
        os.environ.update(RAY_ENABLE_UV_RUN_RUNTIME_ENV="0", RAY_USAGE_STATS_ENABLED="0")
        try:
            import ray
        except ImportError:
            raise BisectError("--backend ray needs Ray: install bisect-deps with its `ray` extra") from None
        self._ray: Any = ray
        self._quiet = ExitStack()
        self._quiet.enter_context(redirect_stdout(io.StringIO()))  # Ray reports lost workers there, amid our JSON
        shipped = {"working_dir": os.getcwd(), "py_modules": [str(Path(__file__).parents[2])]}
        address = os.environ.get("RAY_ADDRESS")
        local = {} if address else {"include_dashboard": False, "num_cpus": max(jobs or 1, os.cpu_count() or 1)}
        if devices:  # a cluster of our own gets just the devices that were asked for
            os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(device for (device,) in devices)
            local["num_gpus"] = len(devices)
        try:
            ray.init(address or "local", runtime_env=shipped, log_to_driver=False, logging_level=logging.ERROR, **local)
        except Exception as error:  # Ray raises many kinds here
            self.close()
            raise BisectError(f"Ray could not be started or reached: {error}") from None
        resources = ray.cluster_resources()
        room = int(resources.get("GPU", 0) // gpus if gpus else resources.get("CPU", 1))
        if not room and not jobs:
            self.close()
            raise BisectError(f"a trial needs {gpus} GPU(s), and the Ray cluster has {resources.get('GPU', 0):g}")
        self.size = jobs or min(room, room if gpus else DEFAULT_JOBS)
        self._task = ray.remote(num_cpus=1, num_gpus=gpus, max_retries=0)(_run_on_worker)
        self._board = ray.remote(num_cpus=0, max_restarts=-1, max_task_retries=-1)(_Board).remote()

    def submit(self, job: Job, attempt: int = 1) -> None:
        self._running[self._task.remote(self._site, job, self._named, self._board)] = job, attempt

    def cancel(self, job: Job) -> None:
        self._board.cancel.remote(job.number)

    def next_done(self) -> tuple[Job, Observation]:
        errors = self._ray.exceptions
        while True:
            for reference in self._ray.wait(list(self._running), timeout=0.5)[0]:
                job, attempt = self._running.pop(reference)
                try:
                    seen, log = self._ray.get(reference)
                except errors.RayError as error:
                    cause = getattr(error, "cause", None)
                    if isinstance(cause, BisectError | OSError) or attempt == ATTEMPTS:
                        raise BisectError(f"on a Ray worker: {cause or error}") from None
                    self._note(f"trial {job.number} lost its Ray worker, and is run again")
                    self.submit(job, attempt + 1)
                    self.lost += cause is None
                    continue
                Path(job.log).write_bytes(log)
                return job, replace(seen, log=job.log)

    def close(self) -> None:
        for job, _ in self._running.values():
            self.cancel(job)
        if running := list(self._running):
            self._ray.wait(running, num_returns=len(running), timeout=10)
        self._ray.shutdown()
        self._quiet.close()
        os.environ.clear()
        os.environ.update(self._environ)


class _Board:
    """Tells workers which trials are cancelled. Ray's own cancelling would lose the trial's log."""

    def __init__(self) -> None:
        self.cancelled: set[int] = set()

    def cancel(self, number: int) -> None:
        self.cancelled.add(number)

    def is_cancelled(self, number: int) -> bool:
        return number in self.cancelled


def _run_on_worker(site: Site, job: Job, named: list[str], board: Any) -> tuple[Observation, bytes]:
    import ray

    if missing := [path for path in named if not os.path.exists(path)]:
        raise BisectError(f"the canary names {missing[0]}, which was not shipped; Ray leaves out what .gitignore lists")
    # Of all that Ray puts in a worker's environment, only its choice of GPUs gets through.
    devices = {"CUDA_VISIBLE_DEVICES": os.environ["CUDA_VISIBLE_DEVICES"]} if ray.get_gpu_ids() else {}
    stop, finished = threading.Event(), threading.Event()

    def watch() -> None:
        while not finished.wait(0.2):
            if ray.get(board.is_cancelled.remote(job.number)):
                stop.set()

    threading.Thread(target=watch, daemon=True).start()
    try:
        if devices and (trouble := Gpus().trouble(devices["CUDA_VISIBLE_DEVICES"].split(","), stop)):
            raise RuntimeError(trouble)  # costs a retry, like a lost worker
        with closing(Workspace(Path(tempfile.gettempdir(), f"bisect-deps.{os.getuid()}"))) as workspace:
            store = Store(Uv(site.access), site.interpreter, site.base, workspace.subfolder("store"))
            log = workspace.folder / "trial.log"
            job = replace(job, log=str(log), check=replace(job.check, directory=os.getcwd()))
            seen = Worker(site, store, workspace, 0, lambda text: None).run(job, devices, stop)
            return seen, log.read_bytes()
    finally:
        finished.set()
