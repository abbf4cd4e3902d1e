"""Runs one `uv pip install` into a new folder, and reads what came of it."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from bisect_deps.index.replies import NotAVerdict, Reply
from bisect_deps.index.uv import Uv, timestamp
from bisect_deps.installs.build_log import refuse_unreadable_log, tools_in
from bisect_deps.installs.contents import Broken, Contents, Tools, Unavailable, installed_in
from bisect_deps.installs.litter import trees_left_clean
from bisect_deps.installs.local_versions import prefers_a_local_build
from bisect_deps.model.errors import BisectError
from bisect_deps.model.packages import Indexes, Package, normalise, parse_version

_NOT_OFFERED = re.compile(r"No solution found|not found|incompatible|Unnamed")


@dataclass(frozen=True)
class Order:
    """A package to install."""

    package: Package
    tools: frozenset[Package] = frozenset()  # to build it with; without any, the build chooses its own

    @property
    def has_own_tools(self) -> bool:
        """Whether it is built apart from uv's cache, with tools that we choose or want to learn."""
        if self.package.is_local:
            return bool(self.tools or self.package.as_of)
        return self.package.is_built


@dataclass(frozen=True)
class Attempt:
    """One run of uv on a batch of orders."""

    batch: Sequence[Order]
    prefix: Path  # the folder that it installed into
    reply: Reply
    refusal: NotAVerdict | None = None  # the error, where a server would not send a file

    @property
    def at_fault(self) -> Package:
        """The release whose file could not be had or read: the single order's, or that of a tool for its build."""
        package = self.batch[0].package
        name, version = self.reply.failed_download or (package.name, "")
        if normalise(name) == package.name:
            return package
        return Package(normalise(name), version, indexes=package.indexes, as_of=package.as_of)

    @property
    def missed_a_version(self) -> bool:
        """Whether uv found a package, and not the release that was asked for."""
        return "no version of" in self.reply.message

    @property
    def ruled_out_its_tools(self) -> bool:
        """Whether a local project's own requirements kept it from the tools that were ordered."""
        order = self.batch[0]
        return order.package.is_local and bool(order.tools) and "No solution found" in self.reply.message

    def installed(self) -> dict[str, Contents]:
        """Return what a successful attempt installed, by name. Raise if that is not what was ordered."""
        site = str(next(self.prefix.glob("lib/*/site-packages"), self.prefix))
        folders = installed_in(site)
        installed = {}
        for order in self.batch:
            folder = self._metadata_folder(order.package, folders)
            contents = Contents(site, folder, tools=self._build_tools(folder))
            _check_is_as_ordered(contents, order.package)
            installed[order.package.name] = contents
        return installed

    def blamed(self) -> list[Order]:
        """List the orders that uv's error names, as in "lib==1.0", "`lib`", "lib @ URL" or "lib was not found"."""
        own_words, _, _build_output = self.reply.message.partition("[std")
        text = normalise(own_words)  # so that names in it are spelled as ours are
        return [order for order in self.batch if re.search(rf"(?<![\w-]){order.package.name}(==|`| @| was)", text)]

    def failure(self) -> Broken | Unavailable:
        """Return why the attempt failed, where its batch is a single order."""
        message = self.reply.message
        is_not_offered = _NOT_OFFERED.search(message) and not self.reply.is_unreadable_archive
        if self.refusal or (is_not_offered and not self.reply.failed_build):
            last_cause = message.split("cause: ")[-1]
            return Unavailable(" ".join(last_cause.split()))
        return Broken(message, self._build_tools())

    def _metadata_folder(self, package: Package, folders: Mapping[str, str]) -> str:
        """Pick the package's folder from those that were installed. Return "" if it has none."""
        if len(self.batch) == 1:  # a local project may go by another name than the one that we know
            return next(iter(folders.values()), "")
        return folders.get(package.name, "")

    def _build_tools(self, built_folder: str = "") -> Tools:
        if not self.batch[0].has_own_tools:
            return ()
        if self.reply.ok or self.reply.failed_build:
            refuse_unreadable_log(self.reply.log, self.prefix / "cache", built_folder)
        return tools_in(self.reply.log)


class Installer:
    def __init__(self, uv: Uv, python: str, folder: Path) -> None:
        self.uv = uv
        self.python = python
        self.folder = folder

    def install(self, batch: Sequence[Order], *, thorough: bool, exact: bool = True) -> Attempt:
        """Install a batch, without dependencies. A thorough attempt skips uv's cache and looks in every index.

        The orders must share their indexes and instant. A source build or a local project must be alone.
        Unless it is exact, the attempt may take 2.0+cpu for 2.0.
        """
        first = batch[0].package
        indexes = self.uv.access.indexes_for(first.indexes, first.name)
        prefix = Path(tempfile.mkdtemp(dir=self.folder))
        arguments: list[str | Path] = ["pip", "install", "--no-deps", "-r", "-", "-p", self.python, "--prefix", prefix]
        # As pip does, look in later indexes for this exact version. Not at first: uv would then pass over a refused
        # login in silence, and take a public namesake.
        if thorough and "UV_INDEX_STRATEGY" not in self.uv.access.environ:
            arguments += ["--index-strategy", "unsafe-first-match"]
        if first.as_of:
            arguments += ["--exclude-newer", timestamp(first.as_of)]
        # uv's copy may be older than the index's page, the project's tree or the folder's wheel.
        if thorough or first.is_local or indexes.no_index:
            arguments.append("--refresh")
        if batch[0].has_own_tools:
            arguments += self._prepare_build(batch[0].tools, prefix)

        requirements = "\n".join(_requirement_line(order.package, exact=exact) for order in batch)
        with trees_left_clean([first.path] if first.is_local else []):
            return self._attempt(batch, prefix, arguments, indexes, requirements)

    def install_overriding_tools(self, order: Order) -> Attempt:
        """Build a local project with the order's tools, even if its own `build-system.requires` rules them out.

        uv cannot override that list, so the build runs without isolation, in an environment that holds the tools.
        """
        indexes = self.uv.access.indexes_for(order.package.indexes)
        prefix = Path(tempfile.mkdtemp(dir=self.folder))
        venv = prefix / "tools"
        self.uv.run_or_raise(["venv", "--no-project", "-p", self.python, venv], "make an environment for a build")
        install: list[str | Path] = ["pip", "install", "-r", "-", "-p", venv]
        of_tools = self._attempt([order], prefix, install, indexes, "\n".join(tool.requirement for tool in order.tools))
        if not of_tools.reply.ok:
            return of_tools
        install += ["--no-deps", "--no-build-isolation", "--prefix", prefix, "--cache-dir", prefix / "cache"]
        with trees_left_clean([order.package.path]):
            return self._attempt([order], prefix, install, indexes, _requirement_line(order.package))

    def _attempt(
        self, batch: Sequence[Order], prefix: Path, arguments: Sequence[str | Path], indexes: Indexes, lines: str
    ) -> Attempt:
        try:
            return Attempt(batch, prefix, self.uv.run(arguments, indexes, lines))
        except NotAVerdict as error:
            if not error.reply or not error.reply.withheld_with:
                raise
            return Attempt(batch, prefix, error.reply, refusal=error)

    def _prepare_build(self, tools: frozenset[Package], prefix: Path) -> list[str | Path]:
        """Write the constraints for a build with these tools, and return uv's options for it."""
        constraints = prefix / "build-constraints.txt"
        constraints.write_text("".join(f"{tool.requirement}\n" for tool in tools))
        options: list[str | Path] = ["--verbose"]  # for `tools_in`
        # An empty cache, since uv reuses a wheel that it built with other tools, at times even when told to refresh.
        options += ["--cache-dir", prefix / "cache"]
        options += ["--build-constraints", constraints.as_uri()]
        # A tool that was asked for may be newer than the package's instant.
        for name in {tool.name for tool in tools} | self.uv.undated:
            options.append(f"--exclude-newer-package={name}=false")
        return options


def _requirement_line(package: Package, *, exact: bool = True) -> str:
    if package.is_local and package.editable:
        return f"-e {package.url}"
    if package.is_local:
        return f"{package.url}"
    hashes = [f"--hash={digest}" for digest in sorted(package.hashes)]
    requirement = package.requirement
    if exact and not package.url and not prefers_a_local_build(package):
        requirement = f"{package.name}==={package.parsed_version or package.version}"
    return " ".join([requirement, *hashes])


def _check_is_as_ordered(contents: Contents, package: Package) -> None:
    if not contents.metadata_folder or _is_other_version(contents, package):
        raise BisectError(f"uv was asked for {package.requirement} and installed {contents.version or 'nothing'}")


def _is_other_version(contents: Contents, package: Package) -> bool:
    asked = parse_version(package.version)
    installed = parse_version(contents.version)
    if package.url or not asked or not installed:
        return False
    # 1.0 is the same as 1.0.0, and may be installed as 1.0+cpu.
    return asked != installed and asked.public != installed.public


def extras_of_build(uv: Uv, python: str, project: Path, instant: datetime | None) -> list[str]:
    """Build a local project, and return the extras that its metadata provides. Raise if it does not build."""
    package = Package("project", url=project.as_uri(), as_of=instant)
    with tempfile.TemporaryDirectory(prefix="bisect-deps-") as scratch:
        attempt = Installer(uv, python, Path(scratch)).install([Order(package)], thorough=False)
        if not attempt.reply.ok:
            raise BisectError(f"cannot build {project}:\n{attempt.reply.message}")
        contents = attempt.installed()[package.name]
        return [normalise(extra) for extra in contents.metadata.get_all("Provides-Extra") or []]
