"""Gets the user's directory to a Ray worker, and makes up for what Ray loses on the way."""

from __future__ import annotations

import json
import os
import stat
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from bisect_deps.model.errors import BisectError
from bisect_deps.trials.tree.listing import TooLarge, list_tree

_OUR_PACKAGE = Path(__file__).parents[2]
_STARTS_OF_PROGRAMS = (b"#!", b"\x7fELF")
_JOB_CONFIG = "RAY_JOB_CONFIG_JSON_ENV_VAR"  # set by `ray job submit`


@dataclass(frozen=True)
class Shipment:
    """The user's directory, as it is where the search runs."""

    directory: str
    named: Sequence[str]  # the files that the canary names
    executables: Sequence[str]

    @classmethod
    def of_current_directory(cls, named: Sequence[str]) -> Shipment:
        directory = os.getcwd()
        paths = {path for path in named if not os.path.isabs(path) and not path.startswith(os.pardir)}
        with suppress(TooLarge):
            paths.update(list_tree(directory, set()).files)
        executables = sorted(path for path in paths if _is_program(path))
        return cls(directory, list(named), executables)

    def receive(self) -> None:
        """On a worker, check the copy, and give its files their execute bits.

        Ray 2.40 drops them. Later releases keep them, but reuse an earlier upload that differs only in those bits.
        """
        for path in self.named:
            if not os.path.exists(path):
                raise BisectError(
                    f"the canary names {path}, which was not shipped; "
                    "Ray leaves out what .gitignore lists, so take the file off that list"
                )
        for path in self.executables:
            if os.path.exists(path) and not os.access(path, os.X_OK):
                os.chmod(path, os.stat(path).st_mode | stat.S_IXUSR)

    def variables_here(self, environ: Mapping[str, str]) -> dict[str, str]:
        """On a worker, return the user's variables with PYTHONPATH leading into the copy.

        `ray job submit` puts the job's directory on it, by a path that other nodes need not have.
        """
        variables = {name: value for name, value in environ.items() if name != _JOB_CONFIG}
        if python_path := environ.get("PYTHONPATH"):
            variables["PYTHONPATH"] = os.pathsep.join(map(self._path_here, python_path.split(os.pathsep)))
        return variables

    def _path_here(self, path: str) -> str:
        if not Path(path).is_relative_to(self.directory):
            return path
        copy = Path.cwd() / Path(path).relative_to(self.directory)
        if not copy.exists():
            return path
        return str(copy)


def _is_program(path: str) -> bool:
    if not os.path.isfile(path):
        return False
    if os.access(path, os.X_OK):
        return True
    if _JOB_CONFIG not in os.environ:
        return False
    # A job's files were shipped once already, so their bits may be lost before we see them.
    with suppress(OSError), open(path, "rb") as stream:
        return stream.read(4).startswith(_STARTS_OF_PROGRAMS)
    return False


def runtime_env(environ: Mapping[str, str]) -> dict[str, object]:
    """Return what Ray is to ship. These fields replace a submitted job's, so its modules are among them."""
    job = json.loads(environ.get(_JOB_CONFIG, "{}"))
    jobs_modules = job.get("runtime_env", {}).get("py_modules") or []
    return {"working_dir": os.getcwd(), "py_modules": [str(_OUR_PACKAGE), *jobs_modules]}
