"""Chooses what a contributor would install to run the canary, where -r does not say."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bisect_deps.model.options import Options
from bisect_deps.model.packages import normalise
from bisect_deps.sides.finding.parts import Kind, Part, groups_and_extras, requirements_files, runners_lists
from bisect_deps.sides.finding.setup_extras import section
from bisect_deps.sides.projects import project_in
from bisect_deps.snapshots.layout import Layout
from bisect_deps.textfile import read_text

_FOR_TESTS = ("test", "tests", "testing")
_FOR_DEVELOPMENT = ("dev", "devel", "develop", "development")
# Projects leave these for a contributor to install. Another command may have only a namesake on the index.
_TEST_RUNNERS = ("pytest", "coverage")
_COMMAND = re.compile(
    r"""
    (?: ^ | [;&|(\n] | \s-m\s | \srun\s )  # the start of a command, or what `python -m` or `uv run` starts
    \s* (?: \w+=\S* \s+ )*                 # variables
    (?= ([\w.-]+) )
    """,
    re.VERBOSE,
)


@dataclass(frozen=True)
class OwnRequirements:
    project: Layout | None
    parts: tuple[Part, ...]
    undeclared: tuple[str, ...]  # test runners that the canary calls, and that no part is seen to list

    def named(self, kind: Kind) -> tuple[str, ...]:
        return tuple(part.name for part in self.parts if part.kind is kind)

    @property
    def files(self) -> tuple[str, ...]:
        """What -r would be."""
        if self.project:
            return (os.path.relpath(self.project.file), *self.named(Kind.FILE))
        return self.named(Kind.FILE)

    @property
    def lines(self) -> tuple[str, ...]:
        """The requirements that no option can name."""
        of_runners = [line for part in self.parts if part.kind is Kind.LIST for line in part.lines]
        return (*of_runners, *self.undeclared)

    @property
    def installs_project(self) -> bool:
        """Whether the project is a package. With no tool to say otherwise, `pip install -e .` needs no build-system."""
        project = self.project
        if not project or project.is_bare:
            return False
        if project.package or project.tool:
            return bool(project.package)
        return (project.folder / "setup.py").is_file() or any(project.folder.glob("src/*/__init__.py"))

    @property
    def description(self) -> str:
        items = [str(part) for part in self.parts]
        if self.project and not self.project.is_bare:
            items.insert(0, f"the dependencies in {self.files[0]}")
        if self.installs_project:
            items.insert(0, "the project")
        items += [f"{runner} (which the canary calls)" for runner in self.undeclared]
        return ", ".join(items)


def own_requirements(folder: Path, options: Options) -> OwnRequirements:
    """Choose the parts. If the options name a group or an extra, no other group or extra is chosen."""
    project = _project_in(folder)
    files = list(requirements_files(folder))
    named_parts = list(groups_and_extras(project)) if project else []
    others = [*files, *runners_lists(folder)]
    tools = [tool for tool in _commands_of(options) if tool in _TEST_RUNNERS or _having(tool, named_parts + others)]

    chosen: list[Part] = []
    if not project or not _lists_dependencies(project):
        chosen += [file for file in files if not file.purpose][:1]
    if options.group or options.extra or options.all_groups or options.all_extras:
        # If one that was left out has the canary's tool, a warning says so.
        tools = [tool for tool in tools if not _having(tool, named_parts)]
        named_parts = []
    else:
        chosen += _for_tests(named_parts, others, tools)

    undeclared = []
    for tool in tools:
        if _having(tool, chosen):
            continue
        if offers := _having(tool, named_parts + others):
            chosen.append(min(offers, key=lambda part: (part.purpose not in _FOR_DEVELOPMENT, len(part.lines))))
        elif not options.base_env:
            undeclared.append(tool)
    return OwnRequirements(project, tuple(chosen), tuple(undeclared))


def _for_tests(named_parts: Sequence[Part], others: Sequence[Part], tools: Sequence[str]) -> list[Part]:
    """Return the parts that are named for tests, or else the one for development if it has the canary's tools."""
    if for_tests := [part for part in named_parts if part.purpose in _FOR_TESTS]:
        return for_tests
    files = [part for part in others if part.kind is Kind.FILE]
    choices = [file for file in files if file.purpose in _FOR_TESTS]
    for part in *named_parts, *files:
        if part.purpose in _FOR_DEVELOPMENT and all(map(part.has, tools)):
            choices.append(part)
    if not any(_having(tool, [*named_parts, *files]) for tool in tools):
        choices += [part for part in others if part.kind is Kind.LIST]
    return choices[:1]


def _having(tool: str, parts: Sequence[Part]) -> list[Part]:
    return [part for part in parts if part.has(tool)]


def _commands_of(options: Options) -> list[str]:
    command = options.canary or (options.recipe or "").partition(":")[0]
    return list(dict.fromkeys(map(normalise, _COMMAND.findall(command))))


def _project_in(folder: Path) -> Layout | None:
    """Return the project, unless its files hold only the settings of linters and the like."""
    project = project_in(folder)
    if not project:
        return None
    has_setup = (folder / "setup.py").is_file() or "name" in section(folder / "setup.cfg", "metadata")
    if has_setup or project.metadata or project.settings("poetry"):
        return project
    if project.is_bare and (project.groups or project.members):
        return project
    return None


def _lists_dependencies(project: Layout) -> bool:
    metadata = project.metadata
    if metadata.get("dependencies") or "dependencies" in metadata.get("dynamic", []) or project.settings("poetry"):
        return True
    setup_files = [project.folder / "setup.py", project.folder / "setup.cfg"]
    return any("install_requires" in read_text(file) for file in setup_files if file.is_file())
