"""Runs trials as Ray tasks. This is the side that submits them; `ray_task.py` is what runs on the cluster."""

from __future__ import annotations

import io
import logging
import os
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, redirect_stdout
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from bisect_deps.model.errors import BisectError
from bisect_deps.model.observations import Observation
from bisect_deps.model.options import Options
from bisect_deps.trials.jobs import Host, Job
from bisect_deps.trials.pools.gpus import Gpus, device_variables
from bisect_deps.trials.pools.ray_shipping import Shipment, runtime_env
from bisect_deps.trials.pools.ray_task import CancellationBoard, TaskResult, run_task

MOST_ATTEMPTS = 4
DEFAULT_JOBS = 4  # when trials need no GPU
POLL_INTERVAL = 0.5  # seconds
TIME_TO_CANCEL = 10  # seconds
TIME_FOR_A_NODE = 600  # seconds for an autoscaler to bring one, when no node has room for a trial
_WITHOUT_LIMIT = -1  # as Ray spells it


@dataclass(frozen=True)
class _Attempt:
    job: Job
    number: int


class RayPool:
    """A `Pool` on the cluster at RAY_ADDRESS, or else on a local one. `named` holds the files that the canary names."""

    def __init__(self, host: Host, options: Options, named: Sequence[str], note: Callable[[str], None]) -> None:
        self.lost = 0
        self._host = host
        self._shipment = Shipment.of_current_directory(named)
        self._gpus_in_a_trial = options.gpus_in_a_trial
        self._note = note
        self._running: dict[Any, _Attempt] = {}  # by Ray's reference to the task's result
        devices = _local_devices(host, options)
        self._original_environ = dict(os.environ)
        self._ray = _import_ray()
        self._silence = ExitStack()
        self._silence.enter_context(redirect_stdout(io.StringIO()))  # Ray reports lost workers there, amid our JSON
        try:
            self._connect(options, devices)
            self.size = self._choose_size(options)
        except BisectError:
            self.close()
            raise
        as_task = self._ray.remote(num_cpus=1, num_gpus=options.gpus_in_a_trial, max_retries=0)
        as_actor = self._ray.remote(num_cpus=0, max_restarts=_WITHOUT_LIMIT, max_task_retries=_WITHOUT_LIMIT)
        self._task = as_task(run_task)
        self._board = as_actor(CancellationBoard).options(scheduling_strategy=self._on_our_node()).remote()

    def submit(self, job: Job) -> None:
        self._start(_Attempt(job, number=1))

    def cancel(self, job: Job) -> None:
        self._board.cancel.remote(job.number)

    def next_done(self) -> tuple[Job, Observation]:
        while True:
            reference = self._wait_for_a_task()
            attempt = self._running.pop(reference)
            try:
                result: TaskResult = self._ray.get(reference)
            except self._ray.exceptions.RayError as error:
                self._retry_or_give_up(attempt, error)
                continue
            job = attempt.job
            Path(job.log).write_bytes(result.log)
            return job, replace(result.seen, log=job.log)

    def close(self) -> None:
        for attempt in self._running.values():
            self.cancel(attempt.job)
        if self._running:
            self._ray.wait(list(self._running), num_returns=len(self._running), timeout=TIME_TO_CANCEL)
        self._ray.shutdown()
        self._silence.close()
        os.environ.clear()
        os.environ.update(self._original_environ)

    def _connect(self, options: Options, devices: list[str]) -> None:
        """Join or start the cluster, and ship the user's directory and our own code to it."""
        address = os.environ.get("RAY_ADDRESS")
        settings: dict[str, object] = {
            "runtime_env": runtime_env(os.environ),
            "log_to_driver": False,
            "logging_level": logging.ERROR,
        }
        if not address:
            settings["include_dashboard"] = False
            settings["num_cpus"] = max(options.jobs or 1, os.cpu_count() or 1)
        if devices:  # a cluster of our own gets just the devices that were asked for
            os.environ.update(device_variables(devices, os.environ))
            settings["num_gpus"] = len(devices)
        try:
            self._ray.init(address or "local", **settings)
        except Exception as error:  # Ray raises many kinds here
            raise BisectError(
                f"Ray could not be started or reached: {error}\nCheck RAY_ADDRESS, or use --backend local."
            ) from None

    def _on_our_node(self) -> Any:
        """Place the board where the search runs, so that it does not forget its entries when another node dies."""
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        return NodeAffinitySchedulingStrategy(self._ray.get_runtime_context().get_node_id(), soft=True)

    def _choose_size(self, options: Options) -> int:
        """Return --jobs, or else how many trials the cluster has room for."""
        if options.jobs:
            return options.jobs
        resources = self._ray.cluster_resources()
        cluster_gpus = resources.get("GPU", 0)
        per_trial = options.gpus_in_a_trial
        size = min(int(resources.get("CPU", 1)), DEFAULT_JOBS)
        if per_trial:
            size = int(cluster_gpus // per_trial)
        if not size:
            raise BisectError(
                f"a trial needs {per_trial} GPU(s), and the Ray cluster has {cluster_gpus:g}; "
                "add GPUs to the cluster, or ask for fewer (--gpus, --gpus-per-trial)"
            )
        return size

    def _start(self, attempt: _Attempt) -> None:
        reference = self._task.remote(self._host, attempt.job, self._shipment, self._board)
        self._running[reference] = attempt

    def _wait_for_a_task(self) -> Any:
        """Ray itself would wait for ever, in silence, for a task that no node can run."""
        last_seen_a_node = time.monotonic()
        while True:
            ready, _ = self._ray.wait(list(self._running), timeout=POLL_INTERVAL)
            if ready:
                return ready[0]
            if self._some_node_fits_a_trial():
                last_seen_a_node = time.monotonic()
                continue
            lack = f"no Ray node has the CPU and {self._gpus_in_a_trial} GPU(s) that a trial needs"
            if not os.environ.get("RAY_ADDRESS"):  # a cluster of our own never grows
                raise BisectError(f"{lack}; check --gpus and --gpus-per-trial, or name a cluster in RAY_ADDRESS")
            if time.monotonic() - last_seen_a_node > TIME_FOR_A_NODE:
                raise BisectError(f"{lack}; once there is such a node, the same command resumes")
            self._note(f"{lack}; waiting up to {TIME_FOR_A_NODE // 60} minutes for one")

    def _some_node_fits_a_trial(self) -> bool:
        alive = [node["Resources"] for node in self._ray.nodes() if node["Alive"]]
        return any(each.get("CPU", 0) >= 1 and each.get("GPU", 0) >= self._gpus_in_a_trial for each in alive)

    def _retry_or_give_up(self, attempt: _Attempt, error: Exception) -> None:
        """Start the job again, unless it would fail in the same way or has had all its attempts."""
        cause = getattr(error, "cause", None)  # what the task raised; None if its worker died
        if isinstance(cause, BisectError | OSError) or attempt.number == MOST_ATTEMPTS:
            raise BisectError(f"on a Ray worker: {cause or error}") from None
        self._note(f"trial {attempt.job.number} lost its Ray worker, and is run again")
        self._start(_Attempt(attempt.job, attempt.number + 1))
        if cause is None:
            self.lost += 1


def _local_devices(host: Host, options: Options) -> list[str]:
    """Return the devices that --gpus names, if the cluster is one of our own."""
    if not options.gpus or "RAY_ADDRESS" in os.environ:
        return []
    return [slot[0] for slot in Gpus().slots(options.gpus, 1, host.environ)]


def _import_ray() -> Any:
    os.environ["RAY_ENABLE_UV_RUN_RUNTIME_ENV"] = "0"  # or under `uv run`, each worker would sync the user's project
    os.environ["RAY_OVERRIDE_JOB_RUNTIME_ENV"] = "1"  # or under `ray job submit`, it refuses our `working_dir`
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    try:
        import ray
    except ImportError:
        raise BisectError("--backend ray needs Ray: install bisect-deps with its `ray` extra") from None
    return ray
