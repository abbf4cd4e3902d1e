"""The Python API, which the command line calls too. It prints nothing, unless an output is given as "-"."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bisect_deps.model.diffs import Diff
from bisect_deps.model.errors import BisectError, input_error
from bisect_deps.model.events import Listener
from bisect_deps.model.options import Options, PathLike
from bisect_deps.textfile import write_atomically

if TYPE_CHECKING:
    from bisect_deps.model.results import Recheck, Result
    from bisect_deps.trials.recipes import Recipe


def bisect(good: PathLike, bad: PathLike, *, listener: Listener | None = None, **options: Any) -> Result:
    """Find the release that broke the canary between two sides.

    The options are those of the command line, with underscores; `-r` is `requirements`. Raises `BisectError` where
    the command exits 2. Every other ending is a `Result`.
    """
    chosen = _checked(options, runs_trials=True)
    from bisect_deps.engine import bisection

    result = bisection.bisect(str(good), str(bad), chosen, listener)
    _write_outputs(result, chosen)
    return result


def diff(good: PathLike, bad: PathLike, **options: Any) -> Diff:
    """List what changed between two sides. Installs nothing."""
    chosen = _checked(options, runs_trials=False)
    from bisect_deps.engine import sides

    result = sides.diff(str(good), str(bad), chosen)
    _write_outputs(result, chosen)
    return result


def recheck(*files: PathLike, listener: Listener | None = None, **options: Any) -> Recheck:
    """Test whether the pins in these files are still needed. This runs the commands that their comments record."""
    chosen = _checked(options, runs_trials=True)
    from bisect_deps.engine import recheck as engine

    result = engine.recheck([str(file) for file in files], chosen, listener)
    _write_outputs(result, chosen)
    return result


def recipes(name: str | None = None) -> list[Recipe]:
    """The ready canaries, or the one of this name."""
    from bisect_deps.trials.recipes import all_recipes, find_recipe

    return [find_recipe(name.partition(":")[0])] if name else all_recipes()


def _checked(values: dict[str, Any], runs_trials: bool) -> Options:
    options = Options.of(values)
    if runs_trials and os.name != "posix":
        raise BisectError("trials need Linux or macOS; on Windows, use WSL")
    for path in (Path(each) for each in (options.json, options.markdown, options.patch) if each and each != "-"):
        nearest = next(each for each in (path, *path.absolute().parents) if each.exists())
        if nearest.is_dir() == (nearest == path) or not os.access(nearest, os.W_OK):
            raise input_error(str(path), None, "cannot be written")
    return options


def _write_outputs(answer: Result | Diff | Recheck, options: Options) -> None:
    from bisect_deps.report.as_json import to_json

    _write(options.json, lambda: to_json(answer))
    if not isinstance(answer, Diff):
        from bisect_deps.report.markdown import to_markdown

        _write(options.markdown, lambda: to_markdown(answer))
        _write(options.patch, lambda: answer.patch or "")


def _write(destination: str | None, render: Callable[[], str]) -> None:
    if destination == "-":
        sys.stdout.flush()
        sys.stdout.buffer.write(render().encode(errors="surrogateescape"))
        sys.stdout.buffer.flush()
    elif destination:
        write_atomically(Path(destination), render().encode(errors="surrogateescape"))
