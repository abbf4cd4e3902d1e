"""Stops a command whose canary tests nothing, since no verdict of it could be trusted."""

from __future__ import annotations

from collections.abc import Set

from bisect_deps.model.errors import BisectError
from bisect_deps.model.observations import Observation, Stage
from bisect_deps.model.runs import RunLog
from bisect_deps.model.sides import Sides
from bisect_deps.trials.jobs import Check
from bisect_deps.trials.remote import LOCK_VARIABLE
from bisect_deps.trials.verdicts import why_not_runnable


def refuse_unusable_canary(on_good: Observation, check: Check) -> None:
    """Raise if GOOD's run could not start the command, or got no number from it."""
    if complaint := why_not_runnable(on_good):
        what = "--setup" if on_good.stage is Stage.SETUP else "the canary"
        raise BisectError(
            f"{what} cannot be run: {complaint}\nCheck the command, and that the sides have the tools that it calls.\n"
            f"Log: {on_good.log}"
        )
    if check.metric and on_good.exit_code == 0 and not on_good.metric and not on_good.skipped_on:
        raise BisectError(
            f"the canary printed nothing that matches --metric {check.metric}\n"
            f"Compare the pattern with the canary's output.\nLog: {on_good.log}"
        )


def refuse_shadowed_packages(on_a_side: Observation, searched: Set[str]) -> None:
    """Raise if the trial's Python took a searched package from outside the trial."""
    if shadowed := searched & on_a_side.shadowed.keys():
        name = min(shadowed)
        raise BisectError(
            f"the canary imports {name} from {on_a_side.shadowed[name]}, outside the trial, so its releases would "
            "not be tested; take that place off PYTHONPATH, or run from another directory"
        )


def refuse_other_pythons(sides: Sides, log: RunLog) -> None:
    """Raise if some Python took a changed package from elsewhere, which would explain sides that do not differ."""
    changed = {change.key.name for change in sides.changes if not change.key.builds}
    for side in sides:
        seen = log.last(side)
        if seen and (elsewhere := changed & seen.elsewhere.keys()):
            name = min(elsewhere)
            raise BisectError(
                f"the canary imports {name} from {seen.elsewhere[name]}, outside the trial. Check PYTHONPATH, "
                "call plain `python`, and add the tools that the canary runs to the lock"
            )


def why_the_trial_went_unused(sides: Sides, log: RunLog) -> str | None:
    """Return what to tell a user whose canary never loaded the trial's packages, or None if it may have.

    Ask only when the sides do not differ. A canary can rightly start no Python, by running a wheel's binary.
    """
    runs = [seen for side in sides if (seen := log.last(side)) and seen.stage is Stage.CANARY]
    if not runs or any(seen.used_trial is not False for seen in runs):
        return None
    if runs[0].remote:
        return (
            f"With --remote the canary has to install ${LOCK_VARIABLE}, and neither the command nor a script that it "
            "names mentions that variable, so it may have tested the same environment each time."
        )
    return (
        "The canary was not seen to import or run any of the trial's packages, so it may have tested another "
        "environment. Call plain `python` or `pytest` rather than a path such as .venv/bin/python, do not "
        "activate a venv or reset PATH, and pass $VIRTUAL_ENV to anything that runs in a container."
    )
