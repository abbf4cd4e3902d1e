"""The `cache` command: shows or clears what we keep."""

from __future__ import annotations

from bisect_deps.commands.parts.invocation import state_folder
from bisect_deps.model.errors import input_error
from bisect_deps.model.options import Options
from bisect_deps.model.sizes import Cache
from bisect_deps.trials import kept


def cache(options: Options, *, clear: bool) -> Cache:
    state = state_folder(options)
    if state.exists() and not state.is_dir():
        raise input_error(str(state), None, "is not a folder; give --state-dir a folder")
    try:
        if clear:
            return kept.clear(state)
        return kept.survey(state)
    except OSError as error:
        raise input_error(str(error.filename or state), None, error.strerror or str(error)) from None
