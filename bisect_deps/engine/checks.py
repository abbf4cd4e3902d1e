"""Turns the options into a check, a judge, a journal and a pool."""

from __future__ import annotations

import os
import re
from contextlib import closing
from dataclasses import asdict

from bisect_deps.engine.bench import Bench
from bisect_deps.model.errors import BisectError
from bisect_deps.model.options import Options
from bisect_deps.model.readings import Threshold
from bisect_deps.search.judges import Judge, MetricJudge, NoisyJudge
from bisect_deps.trials.jobs import Check
from bisect_deps.trials.journal.file import Journal
from bisect_deps.trials.journal.fingerprint import Fingerprint, named_paths
from bisect_deps.trials.pools.gpus import Driver, Gpus
from bisect_deps.trials.pools.local import LocalPool, Pool
from bisect_deps.trials.recipes import find_recipe
from bisect_deps.trials.worker import Worker


def check_for(options: Options, directory: str) -> Check:
    command, files, leaks = options.canary or "", {}, options.fail_on_leak
    if options.recipe:
        name, _, argument = options.recipe.partition(":")
        recipe = find_recipe(name)
        command, files, leaks = recipe.command(argument), {recipe.file: recipe.source}, leaks or recipe.fail_on_leak
    if not command.strip():
        raise BisectError("say how to tell good from bad: --canary CMD, or --recipe NAME (see `bisect-deps recipes`)")
    return Check(
        command,
        directory,
        files,
        options.setup,
        options.timeout,
        options.expect,
        options.skip_on,
        options.metric,
        leaks,
    )


def judge_for(options: Options, threshold: Threshold | None = None) -> Judge:
    if options.metric:
        return MetricJudge(threshold)
    return NoisyJudge() if options.flaky else Judge()


def open_journal(bench: Bench, check: Check, purpose: str = "bisect") -> Journal:
    options = bench.options
    commands = [check.command, check.setup or "", (options.recipe or "").partition(":")[2]]
    variables = {"PYTHONPATH", "LD_LIBRARY_PATH", "LD_PRELOAD", *re.findall(r"\$\{?(\w+)", " ".join(commands))}
    base = {name: each.version for name, each in bench.store.base.packages.items()}
    settings = {
        "purpose": purpose,
        "check": asdict(check),
        "python": [bench.interpreter.executable, bench.interpreter.version, base],
        "variables": {name: bench.environ.get(name) for name in variables},
        "gpus": options.gpus_in_a_trial,
        "flaky": options.flaky,
    }
    folders = [options.project or ".", *filter(os.path.isdir, bench.environ.get("PYTHONPATH", "").split(os.pathsep))]
    ours = filter(None, [str(bench.state), options.json, options.markdown, options.patch])
    fingerprint = Fingerprint(commands, folders, ours)
    return Journal(bench.state / "journal", settings, fingerprint, bench.redactor, options.fresh)


def open_pool(bench: Bench, check: Check) -> tuple[Pool, Driver | None]:
    options = bench.options
    per_trial = options.gpus_in_a_trial
    if options.backend == "ray":
        from bisect_deps.trials.pools.ray_cluster import RayPool

        bench.working("starting Ray")
        named = [path for each in (check.command, check.setup or "") for path in named_paths(each)]
        pool = RayPool(bench.site, options, named, bench.note)
        return bench.cleanup.enter_context(closing(pool)), None
    gpus = Gpus() if per_trial else None
    slots = gpus.slots(options.gpus or "all", per_trial, bench.environ) if gpus else []
    if gpus and not gpus.driver:
        bench.note(f"warning: no NVIDIA driver answers, so --gpus {options.gpus} is trusted without a check")
    jobs = options.jobs or len(slots) or 1
    if slots and jobs > len(slots):
        bench.note(f"--jobs {jobs} is lowered to {len(slots)}, since no two trials share a GPU")
    workers = [
        Worker(bench.site, bench.store, bench.workspace, slot, bench.note)
        for slot in range(min(jobs, len(slots) or jobs))
    ]
    return bench.cleanup.enter_context(
        closing(LocalPool(workers, slots, gpus, bench.note))
    ), gpus.driver if gpus else None
