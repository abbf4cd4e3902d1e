"""Copied into each trial's venv. At exit it lists the modules that were imported; it hooks nothing before that."""

import atexit
import os
import sys

_FOLDER = os.environ.get("BISECT_DEPS_TRIAL_DIR")


def _list_modules() -> None:
    try:
        lines = []
        for name, module in list(sys.modules.items()):
            try:
                # Plain attribute access would wake a lazy module.
                file = object.__getattribute__(module, "__dict__").get("__file__")
            except AttributeError:
                continue
            if isinstance(file, str):
                lines.append(name + "\t" + file + "\n")
        with open(os.path.join(str(_FOLDER), ".imports", str(os.getpid())), "wb") as stream:
            stream.write(os.fsencode("".join(lines)))
    except Exception:  # the canary's outcome must never depend on us
        return


if _FOLDER:
    atexit.register(_list_modules)
