"""Sentences about an upgrade that both views need. All of them are plain text."""

from __future__ import annotations

from bisect_deps.model.results import Result, Upgrade
from bisect_deps.report import fixes
from bisect_deps.report.text import counted


def headline(upgrade: Upgrade) -> str:
    if not upgrade.locks and not upgrade.held_back:
        return "The lock is up to date, and passes the canary"
    if not upgrade.held_back:
        return "The whole upgrade passes the canary"
    return f"The upgrade passes the canary with {fixes.listed(upgrade.held_back)} held back"


def summary(upgrade: Upgrade) -> str:
    """Say how much the upgrade takes. The list of changes follows."""
    if not upgrade.taken:
        return f"{upgrade.tool} changed none of the packages that the trials install."
    return f"{upgrade.tool} changed {counted(len(upgrade.taken), 'package')} that the trials install:"


def untested(upgrade: Upgrade) -> str:
    """Name what moved in the lock without the canary having tested it, if anything did."""
    sentences = []
    if upgrade.unused:
        sentences.append(
            f"The canary was not seen to import or start {fixes.listed(upgrade.unused)}. If another CI job does, "
            "add its command to the canary, as in `pytest && mypy`."
        )
    # A package that this Python no longer gets is among the changes, though it may have moved for another Python.
    listed = {change.package for change in upgrade.taken}
    if others := [name for name in upgrade.untested if name not in listed]:
        sentences.append(
            f"Not tested, since only other extras, groups or platforms install them: {fixes.listed(others)}."
        )
    return " ".join(sentences)


def what_was_written(result: Result, upgrade: Upgrade) -> str:
    files = ", ".join([*fixes.files(result), *upgrade.locks])
    if not files:
        return "There is nothing to write."
    if result.patch is None:
        return f"Nothing was written; --patch FILE or --apply writes {files}."
    if result.applied:
        return f"Applied to {files}."
    return f"The patch is for {files}."
