"""One upgrade, from the project's lock to the largest upgrade of it that passes."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import Path

from bisect_deps.commands.parts import fixing
from bisect_deps.commands.parts.invocation import Invocation, invoked
from bisect_deps.commands.parts.saving import save_as_tested
from bisect_deps.commands.parts.trials import check_for, lay_groundwork, open_checker
from bisect_deps.commands.upgrading.describing import describe_upgrade, packages_used
from bisect_deps.commands.upgrading.rounds import Ended, Rounds
from bisect_deps.model.declarations import Command
from bisect_deps.model.errors import BisectError
from bisect_deps.model.events import Listener
from bisect_deps.model.options import DECLARATIONS, Options
from bisect_deps.model.packages import Mix
from bisect_deps.model.results import Machine, Outcome, Result
from bisect_deps.model.sides import Sides
from bisect_deps.pins.checking.upgrading import Upgrader
from bisect_deps.pins.places import check_named_files
from bisect_deps.pins.verifying import VerifiedEdit
from bisect_deps.report.results import command_with, describe_answer
from bisect_deps.report.set_aside import notes_on_tests
from bisect_deps.search.answers import Ending
from bisect_deps.sides.pythons import choose_pythons
from bisect_deps.trials.refusals import refuse_other_pythons, why_the_trial_went_unused

_OLD_LOCK_FAILS = "An upgrade is judged against the lock as it stands, so make the canary pass on that lock first."


def upgrade(options: Options, listener: Listener | None) -> Result:
    try:
        return _upgrade(options, listener)
    except BisectError as error:
        error.args = (_without_advice_on_other_options(str(error)),)
        raise


def _without_advice_on_other_options(message: str) -> str:
    """Drop each last alternative, as in ", or use --hold NAME.", whose option `upgrade` does not take."""
    for option in DECLARATIONS.values():
        if Command.UPGRADE not in option.commands:
            message = re.sub(rf"[,;] or [^,;.\n]*{option.flag}(?![\w-])[^,;\n]*?(?=\.\s|\.?$)", "", message)
    return message


def _upgrade(options: Options, listener: Listener | None) -> Result:
    check = check_for(options)
    if options.fix == "forward":
        raise BisectError("--fix forward has no use here: an upgrade already takes the newest releases; leave it out")
    with invoked(options, listener) as invocation:
        check_named_files(options)
        groundwork = lay_groundwork(invocation, check, choose_pythons(invocation.uv, options), purpose="upgrade")
        upgrader = Upgrader(open_checker(invocation, groundwork), options.requirements, Path(options.project or "."))
        rounds = Rounds(invocation, groundwork, upgrader)
        ended = rounds.run()
        result = _describe(invocation, rounds, ended, Machine(groundwork.host.interpreter.version))
        if ended.passing:
            _check_that_the_lock_was_tested(invocation, rounds.sides.good, ended.passing, ended)
            contents = rounds.trials.planner.contents(ended.passing)
            used = packages_used(ended.answer.judge.log.of(ended.passing), check, contents)
            result = replace(result, upgrade=describe_upgrade(upgrader, ended, rounds.sides.good, used))
            result = _with_holds(invocation, result, upgrader, rounds.sides, ended)
        result = invocation.redactor.everywhere(result)
        if ended.passing:
            result = _handed_over(invocation, result, ended)
        groundwork.journal.finish()
        command = invocation.redactor(command_with(["upgrade"], options))
        return replace(result, command=command, notes=invocation.announcer.notes)


def _describe(invocation: Invocation, rounds: Rounds, ended: Ended, machine: Machine) -> Result:
    """Describe the runs as a bisection's, from the old lock to the whole upgrade."""
    answer, trials = replace(ended.answer, sides=rounds.sides), rounds.trials
    for note in notes_on_tests(answer):
        invocation.announcer.note(note)
    if driver := trials.driver:
        machine = replace(machine, gpus=driver.names, driver=driver.version, cuda=driver.cuda)
    result = describe_answer(answer, ended.culprits, rounds.sides)
    if result.reason:
        result = replace(result, reason=_without_advice_on_other_options(result.reason))
    if answer.ending is Ending.GOOD_FAILS:
        result = replace(result, advice=_OLD_LOCK_FAILS)
    return replace(
        result,
        culprits=ended.culprits,
        conflicts=trials.planner.conflicts(),
        canary_runs=trials.scheduler.canary_runs,
        machine=machine,
    )


def _check_that_the_lock_was_tested(invocation: Invocation, old: Mix, new: Mix, ended: Ended) -> None:
    """A canary that tests some other environment passes with any lock."""
    if ended.culprits:  # it has told one mix from another
        return
    sides, log = Sides(old, new), ended.answer.judge.log
    refuse_other_pythons(sides, log)
    if unused := why_the_trial_went_unused(sides, log):
        invocation.announcer.warning(unused)


def _with_holds(invocation: Invocation, result: Result, upgrader: Upgrader, sides: Sides, ended: Ended) -> Result:
    draft, mix, upgrade = ended.draft, ended.passing, result.upgrade
    assert mix and upgrade
    invocation.redactor.exempt(upgrade.locks)
    result = replace(result, reason=None, output=None, advice=None, suspects=[])
    if not draft.choices:
        return replace(result, outcome=Outcome.UPGRADED if upgrade.locks else Outcome.NO_CHANGES)
    fix = fixing.describe_fix(VerifiedEdit(draft.edits, upgrader.sources, draft.choices, mix, None), sides.bad)
    invocation.redactor.exempt(fix.files)
    outcome = Outcome.FOUND if ended.culprits else Outcome.UPGRADED
    return replace(result, outcome=outcome, fix=replace(fix, checked_with=upgrader.tool), fix_verified=True)


def _handed_over(invocation: Invocation, result: Result, ended: Ended) -> Result:
    """Add the patch if it was asked for, and with --apply write the holds and the locks."""
    options, draft = invocation.options, ended.draft
    for editor in draft.edits.changed:
        for note in editor.notes:
            invocation.announcer.note(note)
    if not options.apply and not options.patch:
        return result
    saved = save_as_tested(invocation, draft.edits, draft.upgraded.locks)
    return replace(result, patch=saved.patch, applied=saved.applied, pinned_in=result.fix.files if result.fix else [])
