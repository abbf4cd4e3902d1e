"""Lists the parts of a project that a contributor may install: groups, extras, files and a runner's lists."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement

from bisect_deps.model.errors import BisectError
from bisect_deps.model.packages import normalise
from bisect_deps.sides.finding.setup_extras import section, setup_extras
from bisect_deps.snapshots.formats.requirements import is_generated
from bisect_deps.snapshots.layout import Layout, listed
from bisect_deps.snapshots.requirement_lines import NAME
from bisect_deps.textfile import read_text

_FILES = ("*requirements*.{}", "requirements/*.{}", "test/requirements.{}", "tests/requirements.{}")
_INCLUDE = re.compile(r"(?:-r|--requirement)[= ]*(\S+)")
_HATCH_ENVIRONMENTS = ("hatch-test", "test", "default")


class Kind(Enum):
    GROUP = "the group"
    EXTRA = "the extra"
    FILE = "the file"
    LIST = "the dependencies of"  # a runner's environment, which no option can name


@dataclass(frozen=True)
class Part:
    kind: Kind
    name: str
    lines: tuple[str, ...]
    purpose: str  # such as "test" for requirements-test.txt. It is empty for what the project itself needs

    def __str__(self) -> str:
        return f"{self.kind.value} {self.name}"

    def has(self, package: str) -> bool:
        names = [re.match(NAME, line.strip()) for line in self.lines]
        return package in {normalise(name[0]) for name in names if name}


def groups_and_extras(project: Layout) -> Iterator[Part]:
    for group in project.groups:
        lines = [*listed(group, project.document.get("dependency-groups", {})), *project.group_lines([group], None)]
        if group == "dev":
            lines += project.settings("uv").get("dev-dependencies", [])
        yield Part(Kind.GROUP, group, tuple(lines), group)
    extras = {extra: project.extra_lines(extra, None) for extra in project.extras}
    if not project.lists_its_extras:
        extras.update(setup_extras(project.folder))
    for extra, lines in extras.items():
        yield Part(Kind.EXTRA, extra, tuple(lines), extra)


def requirements_files(folder: Path) -> Iterator[Part]:
    """Yield the files that are written by hand. One that was compiled would give the same releases on any day."""
    for pattern in _FILES:
        for file in sorted([*folder.glob(pattern.format("in")), *folder.glob(pattern.format("txt"))]):
            has_source = file.suffix == ".txt" and file.with_suffix(".in").is_file()
            if file.is_file() and not has_source and not is_generated(read_text(file)):
                words = re.findall("[a-z0-9]+", str(file.relative_to(folder).with_suffix("")).lower())
                purpose = "-".join(word for word in words if word not in ("requirements", "base", "main"))
                yield Part(Kind.FILE, os.path.relpath(file), tuple(_lines_of(file, set())), purpose)


def runners_lists(folder: Path) -> Iterator[Part]:
    """Yield what tox and Hatch install for every run of the tests."""
    of_tox = section(folder / "tox.ini", "testenv").get("deps", "").splitlines()
    if lines := _plain_requirements(of_tox):
        yield Part(Kind.LIST, "tox.ini's testenv", lines, "test")
    environments = Layout(folder / "pyproject.toml").settings("hatch").get("envs", {})
    for name in _HATCH_ENVIRONMENTS:
        table = environments.get(name, {})
        if lines := _plain_requirements([*table.get("dependencies", []), *table.get("extra-dependencies", [])]):
            yield Part(Kind.LIST, f"Hatch's {name} environment", lines, "test")


def _lines_of(file: Path, seen: set[Path]) -> Iterator[str]:
    """Yield the lines of a file and of those that it includes. If one cannot be read, the resolution says so."""
    if file.resolve() in seen:
        return
    seen.add(file.resolve())
    try:
        text = read_text(file)
    except BisectError:
        return
    for line in text.splitlines():
        if include := _INCLUDE.match(line):
            yield from _lines_of(file.parent / include[1], seen)
        elif line.strip() and not line.lstrip().startswith("#"):
            yield line


def _plain_requirements(lines: Iterable[str]) -> tuple[str, ...]:
    """Leave out options, and the lines that hold only for some environments or need the runner to fill them in."""
    plain = []
    for line in lines:
        try:
            plain.append(str(Requirement(line.partition(" #")[0])))
        except InvalidRequirement:
            continue
    return tuple(plain)
