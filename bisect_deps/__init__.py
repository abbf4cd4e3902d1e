"""Find the one dependency release that broke your CI, prove it, and pin it.

result = bisect_deps.bisect("good.lock", "bad.lock", canary="python -c 'import app'")
print(result.culprits[0].package)
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from bisect_deps.api import bisect, diff, recheck, recipes
    from bisect_deps.model.diffs import Diff
    from bisect_deps.model.errors import BisectError
    from bisect_deps.model.events import Listener
    from bisect_deps.model.results import Culprit, Recheck, Result, Trial
else:

    def __getattr__(name: str) -> object:
        """Nothing is imported until it is used, which keeps `--help` quick."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        api = import_module("bisect_deps.api")
        return getattr(api if hasattr(api, name) else import_module("bisect_deps.model.results"), name)


__version__ = "0.1.0"
__all__ = [
    "BisectError",
    "Culprit",
    "Diff",
    "Listener",
    "Recheck",
    "Result",
    "Trial",
    "bisect",
    "diff",
    "recheck",
    "recipes",
]
