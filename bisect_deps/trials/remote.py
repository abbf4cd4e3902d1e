"""Tells a failure to reach the far side, or to install there, from a failure of the canary."""

from __future__ import annotations

import re

from bisect_deps.model.observations import Observation

LOCK_VARIABLE = "BISECT_DEPS_LOCK"
SSH_FAILED = 255  # the exit code
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
# Each is a tool's own line, from its start. The same words within an exception's message belong to the canary.
_MISHAP = re.compile(
    r"^ *("
    # ssh, scp and rsync
    r"ssh: (connect to host|Could not resolve)|kex_exchange_identification:|client_loop: send disconnect"
    r"|Connection to \S+ closed by remote host|Host key verification failed|\S+@\S+: Permission denied \("
    r"|scp: |lost connection|rsync error:"
    # Slurm. Its "task 0: Exited with exit code 1" only reports the canary's own failure.
    r"|(srun|sbatch|salloc): error: (Unable to|Batch job submission failed|Job submit/allocate failed|Node failure)"
    r"|.*\*\*\* (JOB|STEP) \S+ ON \S+ CANCELLED AT \S+ DUE TO (NODE FAILURE|PREEMPTION)"
    # Containers
    r"|(docker: )?Cannot connect to the Docker daemon|docker: Error response from daemon"
    # uv
    r"|(error:|\u00d7) (Failed to (download|fetch|build|install|prepare|read `--find-links`|write to the)"
    r"|No solution found|Request failed after|Distribution not found|No virtual environment found)"
    # pip
    r"|ERROR: (Could not (install|find a version|open requirements|build wheels)|No matching distribution"
    r"|HTTP error|Cannot install|Failed (to build|building wheel)|THESE PACKAGES DO NOT MATCH|Wheel .* is invalid"
    r"|\S+ is not a supported wheel)"
    r"|error: (subprocess-exited-with-error|metadata-generation-failed|incomplete-download)"
    r"|pip\._vendor\.\S+Error: "
    r").*",
    re.MULTILINE,
)


def mishap(seen: Observation) -> str | None:
    """Return why a remote run's failure says nothing of its mix, if so. What --expect matches is always a failure."""
    if not seen.remote or seen.exit_code == 0 or seen.expected is not None:
        return None
    if match := _MISHAP.search(_COLOUR.sub("", seen.output)):
        return match[0].strip()
    if seen.exit_code == SSH_FAILED:
        return f"exit code {SSH_FAILED}, as when ssh fails"
    return None
