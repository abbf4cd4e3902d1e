"""The code of packages that a trial ran."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from bisect_deps.model.packages import TextEnum

MODULE_BODY = "<module>"  # stands for a file's code outside its functions
MOST_KEPT_OF_AN_IMPORT = 12  # functions for each package; a real one has changed code among its first few

FunctionsRun = Mapping[str, Mapping[str, list[str]]]  # by occasion and then by file, the names


class Occasion(TextEnum):
    """Why a function ran. The most telling comes first."""

    CALLED = "called"  # by the user's own code
    REACHED = "reached"  # below such a call, or in a program that is the whole canary
    COMPILED = "compiled"  # called by the user's own code, and known only by its module's file
    LATER = "later"  # after imports, but not for the user's code, as in a test runner
    IMPORT = "import"


class Function(NamedTuple):
    path: str  # relative to site-packages
    name: str  # as in `Class.method`
