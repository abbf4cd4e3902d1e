"""The Python that trials run on."""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from packaging import tags
from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from bisect_deps.model.errors import BisectError

# Runs on the trial's Python, which may be older than ours.
_PROBE = """
import json, os, platform, sys, sysconfig
print(json.dumps({
    "executable": sys.executable, "stdlib": sysconfig.get_path("stdlib"), "abiflags": getattr(sys, "abiflags", ""),
    "sites": [path for path in sys.path if path.endswith("-packages") and os.path.isdir(path)],
    "markers": {
        "implementation_name": sys.implementation.name,
        "implementation_version": "%d.%d.%d" % sys.implementation.version[:3],
        "platform_python_implementation": platform.python_implementation(),
        "python_full_version": platform.python_version().rstrip("+"),
        "python_version": "%d.%d" % sys.version_info[:2],
    },
}))
"""


@dataclass(frozen=True)
class Interpreter:
    executable: str
    stdlib: str
    abiflags: str
    sites: list[str]
    markers: Mapping[str, str]  # those that can differ from this process's

    @property
    def version(self) -> str:
        return self.markers["python_full_version"]

    @cached_property
    def _tag_ranks(self) -> Mapping[tags.Tag, int]:
        version = tuple(map(int, self.markers["python_version"].split(".")))
        short = f"cp{version[0]}{version[1]}"
        native = tags.cpython_tags(version, [short + self.abiflags])
        is_cpython = self.markers["implementation_name"] == "cpython"
        ordered = [*(native if is_cpython else ()), *tags.compatible_tags(version, short)]
        return {tag: rank for rank, tag in enumerate(dict.fromkeys(ordered))}

    def preference(self, filename: str) -> tuple[int, int] | None:
        """Higher for a file that an installer would rather take; None if it cannot be installed here."""
        if not filename.endswith(".whl"):
            return (-len(self._tag_ranks), 0) if filename.endswith((".tar.gz", ".zip")) else None
        try:
            _, _, build, supported = parse_wheel_filename(filename)
        except InvalidWheelFilename:
            return None
        ranks = [self._tag_ranks[tag] for tag in supported if tag in self._tag_ranks]
        return (-min(ranks), build[0] if build else -1) if ranks else None


def probe(executable: str) -> Interpreter:
    try:
        done = subprocess.run(
            [executable, "-I", "-B", "-c", _PROBE], capture_output=True, text=True, check=True, timeout=60
        )
        return Interpreter(**json.loads(done.stdout.splitlines()[-1]))
    except (OSError, ValueError, IndexError, subprocess.SubprocessError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it did not answer as Python 3 does"
        raise BisectError(f"cannot use {executable} as the Python for trials: {cause}") from None


def find(request: str, ask_uv: Callable[[str], str | None]) -> Interpreter | None:
    """A path, an environment's folder, or whatever uv understands, such as `3.12`."""
    if os.path.isdir(request) and not re.fullmatch(r"[\d.]+", request):
        return probe(os.path.abspath(os.path.join(request, "bin", "python")))
    if os.sep in request:
        return probe(os.path.abspath(os.path.expanduser(request)))
    if "{}.{}.{}.".format(*sys.version_info).startswith(f"{request}."):
        return probe(sys.executable)
    # pyenv's shims hide every version but the selected one from uv.
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv", "versions")
    number = request.removeprefix("python")
    patterns = [f"{number}/bin/python", f"{number}.*/bin/python"] if re.fullmatch(r"\d[\d.]+", number) else []
    found = ask_uv(request) or max((str(path) for each in patterns for path in pyenv.glob(each)), default=None)
    return probe(found) if found else None
