"""Says what a trial lacked, where that is why its canary could not test a pin."""

from __future__ import annotations

import re

from bisect_deps.model.observations import Observation, Stage
from bisect_deps.trials.verdicts import why_not_runnable

_NO_MODULE = re.compile(r"No module named '?(\w+)")  # `python -m` prints it without quotes
_WHAT_TO_GIVE = "name what installs it with -r FILE, --project, --extra or --group, or give --env"


def ran_outside(seen: Observation) -> bool:
    """Whether the canary started no Python of the trial, and showed no other sign of using it."""
    return not seen.remote and seen.stage is Stage.CANARY and seen.loaded is None and seen.used_trial is False


def shortfall(seen: Observation, message: str) -> str | None:
    """Explain a run with the pin in place. `message` is its failure, if it had one."""
    if why_not_runnable(seen):
        return f"the trial lacks a program that the canary calls; {_WHAT_TO_GIVE}"
    if ran_outside(seen):
        return (
            "the canary started no Python of the trial, so it may have run a program from outside it; "
            f"call that program by its plain name, and {_WHAT_TO_GIVE}"
        )
    if missing := _NO_MODULE.search(message):
        return f"the trial may lack {missing[1]}; {_WHAT_TO_GIVE}"
    return None
