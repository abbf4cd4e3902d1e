"""Runs trials side by side on this machine: one long-lived thread a slot."""

from __future__ import annotations

import os
import queue
import threading
from collections.abc import Callable, Sequence
from typing import Protocol

from bisect_deps.model.errors import BisectError
from bisect_deps.model.observations import Observation
from bisect_deps.trials.jobs import Job
from bisect_deps.trials.pools.gpus import Gpus
from bisect_deps.trials.worker import Worker


class Pool(Protocol):
    lost: int  # trials that were started and never heard of again

    @property
    def size(self) -> int:
        """How many trials can run at once."""

    def submit(self, job: Job) -> None: ...

    def cancel(self, job: Job) -> None:
        """The job still comes back from `next_done`."""

    def next_done(self) -> tuple[Job, Observation]: ...

    def close(self) -> None:
        """End all trials, and wait until they are gone."""


class LocalPool:
    lost = 0

    def __init__(
        self, workers: Sequence[Worker], slots: Sequence[list[str]], gpus: Gpus | None, note: Callable[[str], None]
    ) -> None:
        """There may be more slots of devices than workers; the spare ones stand in for sick ones."""
        self.size, self._gpus, self._note = len(workers), gpus, note
        self._first, self._spare = dict(zip(workers, slots, strict=False)), list(slots[len(workers) :])
        self._jobs: queue.SimpleQueue[Job | None] = queue.SimpleQueue()
        self._done: queue.SimpleQueue[tuple[Job, Observation] | BaseException] = queue.SimpleQueue()
        self._stops: dict[int, threading.Event] = {}
        self._lock, self._threads = threading.Lock(), len(workers)
        serve = _in_parallel(self._serve, workers) if len(workers) > 1 else lambda: self._serve(workers[0])
        self._thread = threading.Thread(target=serve, daemon=True)
        self._thread.start()

    def submit(self, job: Job) -> None:
        self._stops[job.number] = threading.Event()
        self._jobs.put(job)

    def cancel(self, job: Job) -> None:
        self._stops[job.number].set()

    def next_done(self) -> tuple[Job, Observation]:
        done = self._done.get()
        if isinstance(done, BaseException):
            raise done
        return done

    def close(self) -> None:
        for stop in self._stops.values():
            stop.set()
        for _ in range(self._threads):
            self._jobs.put(None)
        self._thread.join()

    def _serve(self, worker: Worker) -> None:
        devices = self._first.get(worker, [])
        while job := self._jobs.get():
            stop = self._stops[job.number]
            try:
                while self._gpus and devices and (trouble := self._gpus.trouble(devices, stop)):
                    self._note(f"{trouble}; it is out of the pool")
                    if not (devices := self._take_slot()):
                        self._retire(job, trouble)
                        return
                self._done.put((job, worker.run(job, _choosing(devices, worker), stop)))
            except BaseException as error:  # raised again in the thread that waits
                self._done.put(error)

    def _take_slot(self) -> list[str]:
        with self._lock:
            return self._spare.pop(0) if self._spare else []

    def _retire(self, job: Job, trouble: str) -> None:
        with self._lock:
            self.size -= 1
            if self.size:
                self._jobs.put(job)
            else:
                self._done.put(BisectError(f"no usable GPU is left: {trouble}"))


def _choosing(devices: list[str], worker: Worker) -> dict[str, str]:
    if not devices:
        return {}
    # NVML counts devices by bus, and CUDA by speed unless told otherwise.
    counted = worker.site.environ.keys() & {"CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER"}
    return {"CUDA_VISIBLE_DEVICES": ",".join(devices), **({} if counted else {"CUDA_DEVICE_ORDER": "PCI_BUS_ID"})}


def _in_parallel(serve: Callable[[Worker], None], workers: Sequence[Worker]) -> Callable[[], object]:
    before = set(os.environ)
    from joblib import Parallel, delayed

    for name in set(os.environ) - before:  # importing joblib sets OpenMP variables, which a later run would pass on
        del os.environ[name]
    parallel = Parallel(n_jobs=len(workers), backend="threading", batch_size=1)
    return lambda: parallel(delayed(serve)(worker) for worker in workers)
