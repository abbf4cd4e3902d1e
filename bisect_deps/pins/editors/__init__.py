"""One module for each kind of file that can hold a pin.

To add a kind, add a module here that sets `EDITOR` to its subclass of `Editor`. Nothing else has to name it.
"""

from __future__ import annotations

import importlib
import pkgutil

from bisect_deps.pins.editor import Editor


def all_editors() -> list[type[Editor]]:
    """Return the editors in the order of their ranks."""
    modules = [importlib.import_module(f"{__name__}.{module.name}") for module in pkgutil.iter_modules(__path__)]
    editors: list[type[Editor]] = [module.EDITOR for module in modules]
    return sorted(editors, key=lambda editor: editor.rank)
