"""One trial on a Ray worker. It builds its own environment there, in a shipped copy of the user's directory."""

from __future__ import annotations

import os
import tempfile
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from bisect_deps.index.uv import Uv
from bisect_deps.installs.store import Store
from bisect_deps.model.observations import Observation
from bisect_deps.trials.jobs import Host, Job
from bisect_deps.trials.pools.gpus import Gpus, device_variables
from bisect_deps.trials.pools.ray_shipping import Shipment
from bisect_deps.trials.worker import Worker
from bisect_deps.trials.workspace import Workspace

POLL_INTERVAL = 0.2  # seconds between two looks at the board


@dataclass(frozen=True)
class TaskResult:
    seen: Observation
    log: bytes  # its content, since the file stays behind on the worker


class CancellationBoard:
    """An actor that tells workers which trials are cancelled. Ray's own cancelling would lose the trial's log."""

    def __init__(self) -> None:
        self._cancelled: set[int] = set()

    def cancel(self, number: int) -> None:
        self._cancelled.add(number)

    def is_cancelled(self, number: int) -> bool:
        return number in self._cancelled


def run_task(host: Host, job: Job, shipment: Shipment, board: Any) -> TaskResult:
    """Run the job here. `board` is a CancellationBoard's handle."""
    shipment.receive()
    host = replace(host, environ=shipment.variables_here(host.environ))
    with _watching_for_cancellation(board, job) as stop:
        devices = _checked_device_variables(stop)
        parent = Path(tempfile.gettempdir(), f"bisect-deps.{os.getuid()}")
        with closing(Workspace(parent)) as workspace:
            store = Store(Uv(host.access), host.interpreter, host.base, workspace.subfolder("store"))
            worker = Worker(host, store, workspace, slot=0, note=lambda text: None)
            log = workspace.folder / "trial.log"
            job_here = replace(job, log=str(log), check=replace(job.check, directory=os.getcwd()))
            seen = worker.run(job_here, devices, stop)
            return TaskResult(seen, log.read_bytes())


@contextmanager
def _watching_for_cancellation(board: Any, job: Job) -> Iterator[threading.Event]:
    """Yield an event that is set once the board says that the job is cancelled."""
    import ray

    stop = threading.Event()
    finished = threading.Event()

    def watch() -> None:
        while not finished.wait(POLL_INTERVAL):
            if ray.get(board.is_cancelled.remote(job.number)):
                stop.set()

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield stop
    finally:
        finished.set()


def _checked_device_variables(stop: threading.Event) -> dict[str, str]:
    """Return Ray's choice of GPUs, once they are found healthy. No other variable of Ray's reaches the canary."""
    import ray

    devices = [str(device) for device in ray.get_gpu_ids()]  # a cluster may tell Ray to leave the variable alone
    if not devices:
        return {}
    if trouble := Gpus().trouble(devices, stop):
        raise RuntimeError(trouble)  # costs a retry, like a lost worker
    # The numbers are this node's, so the order in which they count must be too, and not that of the user's machine.
    order = os.environ.get("CUDA_DEVICE_ORDER", "FASTEST_FIRST")
    return {"CUDA_DEVICE_ORDER": order} | device_variables(devices, os.environ)
