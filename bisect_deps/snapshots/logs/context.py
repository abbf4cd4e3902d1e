"""What a log says around its installs: which Python, and which environments."""

from __future__ import annotations

import re

_MOST_ENVIRONMENTS = 20
_BUILD_STARTS = ("Running command pip subprocess to install", "Running command installing b")
_QUOTE_STARTS = re.compile(r"╰─> \[\d+ lines of output\]")
_BUILD_ENDS = re.compile(r"Installing (build|backend) dependencies.*(done|finished)")
_PYTHON_BANNER = re.compile(
    r"""
    (?: Using\ C?Python\                    # uv
      | Successfully\ set\ ?up\ CPython\ \( # setup-python, in GitHub Actions
      | platform\ \w+\ --\ Python\          # pytest
      | ^Python\                            # python --version
    )
    (\d\.\d+(\.\d+)?)
    """,
    re.VERBOSE,
)
_PYTHON_HINT = re.compile(r"/python3\.(?P<in_path>\d+)/(?:site|dist)-packages|-cp3(?P<in_wheel>\d+)-cp3\d+-")
_WHEEL_PLATFORM = re.compile(r"(linux|macosx|win)[\w.]{0,80}?_(x86_64|aarch64|arm64|amd64)\.whl")
_ENVIRONMENT = re.compile(
    r"""
    environment\ at:\ (?P<uv>\S+)
    | Creating\ virtualenv\ (?P<poetry>\S+)
    | ^Requirement\ already\ satisfied:\ .*?\ in\ (?P<pip>\S+?)/lib/python
    """,
    re.VERBOSE,
)


class Context:
    def __init__(self) -> None:
        self.facts: dict[str, str] = {}
        self.environments: set[str] = set()
        self.quotes = 0  # how deep pip is in quoting the output of failed builds
        self.in_build = False  # pip is filling the environment of a build

    def read(self, line: str) -> None:
        if line.startswith(_BUILD_STARTS):
            self.in_build = True
        elif _BUILD_ENDS.match(line):
            self.in_build = False
        elif _QUOTE_STARTS.match(line):
            self.quotes += 1
        elif line == "[end of output]":
            self.quotes = max(self.quotes - 1, 0)
        self._read_facts(line)
        self._read_environment(line)

    def _read_facts(self, line: str) -> None:
        if banner := _PYTHON_BANNER.search(line):
            self.facts["Python"] = banner[1]
        elif hint := _PYTHON_HINT.search(line):
            minor = hint["in_path"] or hint["in_wheel"]
            self.facts.setdefault("Python", f"3.{minor}")
        if wheel := _WHEEL_PLATFORM.search(line):
            self.facts["platform"] = f"{wheel[1]} {wheel[2]}"

    def _read_environment(self, line: str) -> None:
        mention = _ENVIRONMENT.search(line)
        if not mention or len(self.environments) >= _MOST_ENVIRONMENTS:
            return
        path = mention["uv"] or mention["poetry"] or mention["pip"]
        if not any(_same_place(path, other) for other in self.environments):
            self.environments.add(path)


def _same_place(first: str, second: str) -> bool:
    """Whether one path could be the other, given in full."""
    first, second = first.removeprefix("./"), second.removeprefix("./")
    return first.endswith(second) or second.endswith(first)
