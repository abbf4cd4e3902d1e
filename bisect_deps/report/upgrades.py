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
    return f"{upgrade.tool} changed {counted(len(upgrade.taken), 'package')}:"


def untested(upgrade: Upgrade) -> str:
    """Name what moved in the lock without the canary having seen it, if anything did."""
    if not upgrade.untested:
        return ""
    names = fixes.listed(upgrade.untested)
    return f"Not tested, since only other extras, groups or platforms install them: {names}."


def what_was_written(result: Result, upgrade: Upgrade) -> str:
    files = ", ".join([*fixes.files(result), *upgrade.locks])
    if not files:
        return "There is nothing to write."
    if result.patch is None:
        return f"Nothing was written; --patch FILE or --apply writes {files}."
    if result.applied:
        return f"Applied to {files}."
    return f"The patch is for {files}."
