"""Whether a canary used its trial's environment at all."""

from __future__ import annotations

import re
from collections.abc import Mapping

from bisect_deps.installs.contents import Contents
from bisect_deps.model.observations import Observation
from bisect_deps.trials.environment.scripts import relocated
from bisect_deps.trials.jobs import Check
from bisect_deps.trials.runners.sources import source_of

_WORD = re.compile(r"[\w./+-]+")
_SCRIPTS = "../../../bin/"  # from site-packages
_SIGNS_OF_UNTRACED_USE = ("BISECT_DEPS_SITE_PACKAGES", "VIRTUAL_ENV", "os._exit")
_LAST_ORDINARY_EXIT_CODE = 128  # a shell reports a signal as a higher one


def used_trial(seen: Observation, check: Check, packages: Mapping[str, Contents]) -> bool | None:
    """Return True if it imported a package of the trial, False if nothing speaks for any use, and else None."""
    if seen.loaded:
        return True
    if seen.loaded is not None and seen.exit_code != 0:
        return None  # a failed import leaves no trace
    if seen.exit_code is None or not 0 <= seen.exit_code <= _LAST_ORDINARY_EXIT_CODE:
        return None  # a Python that is killed leaves no trace
    source = source_of(check)
    if any(sign in source for sign in _SIGNS_OF_UNTRACED_USE):
        return None
    words = set(_WORD.findall(source))
    if any(_ships_binary(contents, words) for contents in packages.values()):
        return None
    return False


def _ships_binary(contents: Contents, names: set[str]) -> bool:
    """Whether the package has a command with one of these names that needs no Python."""
    for path in contents.files:
        if path.startswith(_SCRIPTS) and path.removeprefix(_SCRIPTS) in names:
            try:
                if relocated(f"{contents.site}/{path}", "python") is None:
                    return True
            except OSError:
                continue
    return False
