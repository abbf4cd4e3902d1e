"""Tells whether a log's installs ended in an error of pip, uv, Poetry or Docker, and which package it names."""

from __future__ import annotations

import re

from bisect_deps.model.packages import Package, normalise
from bisect_deps.model.snapshots import FailedInstall
from bisect_deps.snapshots.logs.mentions import VERSION, logged_package
from bisect_deps.snapshots.logs.pip_choices import PipChoices
from bisect_deps.snapshots.requirement_lines import NAME

_LEAD = r"(?:(?:ERROR|error|Caused\ by|cause):\ |[\u00d7├╰─▶]+\ )?"  # what the tools put before an error's words
# pip's error about the package that it is working on.
_PIP_BUILD_ERROR = re.compile(
    r"error: (subprocess-exited-with-error|metadata-generation-failed|legacy-install-failure)"
    r"|ERROR: Command errored out with exit status"
)
_NAMED_ERRORS = [
    re.compile(pattern)
    for pattern in (
        rf"{_LEAD}Failed to (?:download and )?build:? `(?P<name>{NAME})(?:==(?P<version>{VERSION}))?",  # uv
        rf"ERROR: (?:Failed building (?:wheel|editable) for |Failed to build ')(?P<name>{NAME})(?:$|' )",  # pip
        rf"ERROR: No matching distribution found for (?P<name>{NAME})",
        # Poetry
        rf"Note: This error originates from the build backend.{{0,120}} (?P<name>{NAME}) \((?P<version>{VERSION})",
        rf"Cannot install (?P<name>{NAME})\.$",
    )
]
_UNNAMED_ERROR = re.compile(
    rf"""{_LEAD}
    (?: Could\ not\ (?:install\ packages|build\ wheels) | Failed\ to\ build\ installable | ResolutionImpossible  # pip
      | Failed\ to\ (?:install:|prepare\ distributions) | No\ solution\ found\ when\ resolving  # uv
      | PEP517\ build\ of\ a\ dependency\ failed  # Poetry
    )
    """,
    re.VERBOSE,
)
_DOCKER_ERROR = re.compile(r"did not complete successfully|returned a non-zero code|executor failed running")
_INSTALL_COMMAND = re.compile(r"\b(pip3?|uv|poetry) (install|sync)\b")
_JOB_FAILED = ("##[error]Process completed with exit code", "ERROR: Job failed")


class FailedInstalls:
    def __init__(self) -> None:
        self.failed = False
        self._name: str | None = None
        self._chosen: dict[str, Package] = {}
        self._ended_the_job = False

    @property
    def last(self) -> FailedInstall | None:
        """The failure that the log has not got over."""
        if not self.failed:
            return None
        return FailedInstall(self._name, tuple(self._chosen.values()))

    def read(self, line: str, pip: PipChoices) -> bool:
        """Read a line, and return whether it tells of a failed install."""
        if self.failed and line.startswith(_JOB_FAILED):
            self._ended_the_job = True
        if not self._read_error(line, pip):
            return False
        self.failed = True
        self._chosen.update(pip.chosen)
        return True

    def go_on(self, installed: list[Package]) -> None:
        """Hear of a later install. The job has retried or ignored the failure, unless this is a step that tidies up."""
        was_retried = any(package.name == self._name for package in installed)
        if was_retried or not self._ended_the_job:
            self.failed = self._ended_the_job = False
            self._name = None
            self._chosen = {}

    def _read_error(self, line: str, pip: PipChoices) -> bool:
        for pattern in _NAMED_ERRORS:
            if named := pattern.match(line):
                self._name = normalise(named["name"])
                if release := logged_package(self._name, named.groupdict().get("version")):
                    self._chosen[release.name] = release
                return True
        if _PIP_BUILD_ERROR.match(line):
            self._name = self._name or pip.current
            return True
        if _DOCKER_ERROR.search(line) and _INSTALL_COMMAND.search(line):
            self._ended_the_job = True
            return True
        return bool(_UNNAMED_ERROR.match(line))
