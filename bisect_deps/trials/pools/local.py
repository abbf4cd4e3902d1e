"""Runs trials side by side on this machine, with one long-lived thread for each worker."""

from __future__ import annotations

import os
import queue
import threading
from collections.abc import Callable, Sequence
from functools import partial

from bisect_deps.model.errors import BisectError
from bisect_deps.model.observations import Observation
from bisect_deps.trials.jobs import Job
from bisect_deps.trials.pools.gpus import Gpus, device_variables
from bisect_deps.trials.worker import Worker


class LocalPool:
    """A `Pool` of these workers. There may be more slots of devices than workers; spare ones replace sick ones."""

    def __init__(
        self, workers: Sequence[Worker], slots: Sequence[list[str]], gpus: Gpus | None, note: Callable[[str], None]
    ) -> None:
        self.size = len(workers)  # shrinks when a worker is left without healthy devices
        self._workers = workers
        self._gpus = gpus
        self._note = note
        self._first_slots = dict(zip(workers, slots, strict=False))
        self._spare_slots = list(slots[len(workers) :])
        self._lock = threading.Lock()  # for `size` and the spare slots
        self._jobs: queue.SimpleQueue[Job | None] = queue.SimpleQueue()  # None tells one worker to end
        self._done: queue.SimpleQueue[tuple[Job, Observation] | BaseException] = queue.SimpleQueue()
        self._stops: dict[int, threading.Event] = {}  # by job number
        self._thread = threading.Thread(target=_serving_all(self._serve, workers), daemon=True)
        self._thread.start()

    @property
    def lost(self) -> int:
        return sum(worker.discarded_runs for worker in self._workers)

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
        for _ in self._workers:
            self._jobs.put(None)
        self._thread.join()

    def _serve(self, worker: Worker) -> None:
        """Run jobs on this worker until the pool closes, or no healthy devices are left for it."""
        devices = self._first_slots.get(worker, [])
        while job := self._jobs.get():
            stop = self._stops[job.number]
            try:
                while trouble := self._trouble_with(devices, stop):
                    self._note(f"{trouble}; it is out of the pool, and gets no more trials")
                    devices = self._take_spare_slot()
                    if not devices:
                        self._retire_worker(job, trouble)
                        return
                seen = worker.run(job, device_variables(devices, worker.host.environ), stop)
                self._done.put((job, seen))
            except BaseException as error:  # raised again in the thread that waits
                self._done.put(error)

    def _trouble_with(self, devices: list[str], stop: threading.Event) -> str | None:
        if not self._gpus or not devices:
            return None
        return self._gpus.trouble(devices, stop)

    def _take_spare_slot(self) -> list[str]:
        with self._lock:
            if not self._spare_slots:
                return []
            return self._spare_slots.pop(0)

    def _retire_worker(self, job: Job, trouble: str) -> None:
        """Leave the job to the other workers, or fail it if there are none."""
        with self._lock:
            self.size -= 1
            if self.size:
                self._jobs.put(job)
            else:
                self._done.put(
                    BisectError(f"no usable GPU is left: {trouble}; check `nvidia-smi`, and run the command again")
                )


def _serving_all(serve: Callable[[Worker], None], workers: Sequence[Worker]) -> Callable[[], object]:
    """Return a function that calls `serve` for all workers at once, and waits for every call."""
    if len(workers) == 1:
        return partial(serve, workers[0])
    names_before = set(os.environ)
    from joblib import Parallel, delayed

    # Importing joblib sets OpenMP variables, which a later run in this process would pass on to its canary.
    for name in set(os.environ) - names_before:
        del os.environ[name]
    parallel = Parallel(n_jobs=len(workers), backend="threading", batch_size=1)
    return partial(parallel, [delayed(serve)(worker) for worker in workers])
