"""Whether the canary uses a pinned package. If it does not, a pass says nothing."""

from __future__ import annotations

import re
import shlex

from bisect_deps.commands.rechecking.pins import PinInFile
from bisect_deps.installs.clashes import Installed
from bisect_deps.model.observations import Observation
from bisect_deps.trials.jobs import Check
from bisect_deps.trials.remote import LOCK_VARIABLE
from bisect_deps.trials.runners.sources import source_of


def doubt_from_afar(pin: PinInFile, check: Check, installed: Installed) -> str | None:
    """Say why a remote canary may not test the pin. Its imports cannot be seen, so its text has to do."""
    source = source_of(check)
    if LOCK_VARIABLE not in source:
        return f"the canary does not mention ${LOCK_VARIABLE}"
    name = pin.record.package
    contents = installed.get(name)
    if pin.by_hand and contents:
        names = [name, *contents.main_modules]
        if not any(re.search(rf"\b{re.escape(each)}\b", source) for each in names):
            return f"the remote canary does not mention {name}"
    return None


def is_used(name: str, check: Check, installed: Installed, seen: Observation | None) -> bool:
    """Whether the run may have used the package: it imported it, or started one of its programs."""
    contents = installed.get(name)
    if not seen or not contents or name in (seen.loaded or ()):
        return True
    programs = {path.rpartition("/")[2] for path in contents.files if "/bin/" in path and path.startswith("..")}
    words = shlex.shlex(check.command, punctuation_chars=True)
    words.quotes = ""  # which may not balance
    return not programs.isdisjoint(words)
