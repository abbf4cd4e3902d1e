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

_SOURCE_SUFFIXES = (".tar.gz", ".zip")
_NO_BUILD_NUMBER = -1  # below that of any wheel that has one
_PROBE_TIMEOUT = 60  # seconds

# Prints an Interpreter's fields. It runs on the trial's Python, which may be older than ours.
_PROBE = """
import json, os, platform, sys, sysconfig
print(json.dumps({
    "executable": sys.executable,
    "stdlib": sysconfig.get_path("stdlib"),
    "abiflags": getattr(sys, "abiflags", ""),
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
    sites: list[str]  # its site-packages folders, in the order of sys.path
    markers: Mapping[str, str]  # those that can differ from this process's

    @property
    def version(self) -> str:
        return self.markers["python_full_version"]

    def file_priority(self, filename: str) -> tuple[int, int] | None:
        """Return a key that is higher for a file that an installer would rather take, or None if it would not take it.

        The most specific tag wins, and then the highest build number. A source archive comes after every wheel.
        """
        if filename.endswith(".whl"):
            return self._wheel_priority(filename)
        if filename.endswith(_SOURCE_SUFFIXES):
            return -len(self._tag_ranks), 0
        return None

    def _wheel_priority(self, filename: str) -> tuple[int, int] | None:
        try:
            _name, _version, build_tag, wheel_tags = parse_wheel_filename(filename)
        except InvalidWheelFilename:
            return None
        ranks = [self._tag_ranks[tag] for tag in wheel_tags if tag in self._tag_ranks]
        if not ranks:
            return None
        build_number = build_tag[0] if build_tag else _NO_BUILD_NUMBER
        return -min(ranks), build_number

    @cached_property
    def _tag_ranks(self) -> Mapping[tags.Tag, int]:
        """Each wheel tag that this Python supports, with 0 for the most specific."""
        major, minor = self.markers["python_version"].split(".")
        version = (int(major), int(minor))
        python_tag = f"cp{major}{minor}"
        supported: list[tags.Tag] = []
        if self.markers["implementation_name"] == "cpython":
            supported += tags.cpython_tags(version, abis=[python_tag + self.abiflags])
        supported += tags.compatible_tags(version, python_tag)
        return {tag: rank for rank, tag in enumerate(dict.fromkeys(supported))}


def probe(executable: str) -> Interpreter:
    """Ask a Python to describe itself."""
    command = [executable, "-I", "-B", "-c", _PROBE]
    try:
        done = subprocess.run(command, capture_output=True, text=True, check=True, timeout=_PROBE_TIMEOUT)
        last_line = done.stdout.splitlines()[-1]  # a start-up hook may have printed before it
        return Interpreter(**json.loads(last_line))
    except OSError as error:
        cause = error.strerror
    except (ValueError, IndexError, subprocess.SubprocessError):
        cause = "it did not answer as Python 3 does"
    raise BisectError(f"cannot use {executable} as the Python for trials: {cause}; choose another Python")


def find(request: str, ask_uv: Callable[[str], str | None]) -> Interpreter | None:
    """Find a Python by its path, its environment's folder, or whatever uv understands, such as `3.12`."""
    is_version = re.fullmatch(r"[\d.]+", request)  # even if a folder has that name
    if os.path.isdir(request) and not is_version:
        return probe(os.path.abspath(os.path.join(request, "bin", "python")))
    if os.sep in request:
        return probe(os.path.abspath(os.path.expanduser(request)))
    if _is_own_version(request):
        return probe(sys.executable)
    if executable := ask_uv(request) or _find_in_pyenv(request):
        return probe(executable)
    return None


def _is_own_version(request: str) -> bool:
    """Tell whether the request is this process's version, to as many parts as it has."""
    own = [str(number) for number in sys.version_info[:3]]
    asked = request.split(".")
    return asked == own[: len(asked)]


def _find_in_pyenv(request: str) -> str | None:
    """Look for `3.12` or `python3.12` in pyenv, whose shims hide every version but the selected one from uv."""
    version = request.removeprefix("python")
    if not re.fullmatch(r"\d[\d.]+", version):
        return None
    versions = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv", "versions")
    found = [*versions.glob(f"{version}/bin/python"), *versions.glob(f"{version}.*/bin/python")]
    return max((str(path) for path in found), default=None)
