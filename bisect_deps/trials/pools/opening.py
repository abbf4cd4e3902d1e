"""Opens the pool that the options ask for."""

from __future__ import annotations

from dataclasses import dataclass

from bisect_deps.installs.store import Store
from bisect_deps.model.events import Listener
from bisect_deps.model.options import Options
from bisect_deps.trials.jobs import Check, Host
from bisect_deps.trials.journal.fingerprint import named_paths
from bisect_deps.trials.pools.gpus import Driver, Gpus
from bisect_deps.trials.pools.interface import Pool
from bisect_deps.trials.pools.local import LocalPool
from bisect_deps.trials.pools.ray_cluster import RayPool
from bisect_deps.trials.tree.watch import TreeWatch
from bisect_deps.trials.worker import Worker
from bisect_deps.trials.workspace import Workspace


@dataclass(frozen=True)
class OpenPool:
    pool: Pool
    driver: Driver | None = None  # of this machine's GPUs, if trials use them


def open_ray_pool(options: Options, check: Check, host: Host, listener: Listener) -> OpenPool:
    listener.working("starting Ray")
    named = [*named_paths(check.command), *named_paths(check.setup or "")]
    return OpenPool(RayPool(host, options, named, listener.note))


def open_local_pool(
    options: Options, host: Host, store: Store, workspace: Workspace, tree: TreeWatch, listener: Listener
) -> OpenPool:
    def workers(count: int) -> list[Worker]:
        return [Worker(host, store, workspace, slot, listener.note, tree) for slot in range(count)]

    if not options.gpus_in_a_trial:
        return OpenPool(LocalPool(workers(options.jobs or 1), [], None, listener.note))
    gpus = Gpus()
    slots = gpus.slots(options.gpus or "all", options.gpus_in_a_trial, host.environ)
    if not gpus.driver:
        listener.warning(f"no NVIDIA driver answers, so --gpus {options.gpus} is trusted without a check")
    jobs = options.jobs or len(slots)
    if jobs > len(slots):
        listener.note(f"--jobs {jobs} is lowered to {len(slots)}, since no two trials share a GPU")
        jobs = len(slots)
    return OpenPool(LocalPool(workers(jobs), slots, gpus, listener.note), gpus.driver)
