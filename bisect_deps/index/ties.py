"""The packages that `tool.uv.sources` ties to an index, and where each tie holds."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.markers import Marker

from bisect_deps.index.config_files import read_uv_table, reading_settings, workspace_of
from bisect_deps.index.declarations import Index, indexes_in
from bisect_deps.model.options import Options, names_in
from bisect_deps.model.packages import normalise
from bisect_deps.textfile import parse_toml, read_text

_NAME = re.compile(r"\s*([\w.-]+)")


@dataclass(frozen=True)
class Tie:
    package: str
    index: Index
    marker: str = ""
    extra: str = ""
    group: str = ""

    def holds(self, markers: Mapping[str, str], options: Options) -> bool:
        """Whether it holds on an interpreter with these markers, for the extras and groups that are chosen."""
        if self.extra and not options.all_extras and normalise(self.extra) not in names_in(*options.extra):
            return False
        if self.group and not options.all_groups and normalise(self.group) not in names_in(*options.group):
            return False
        return not self.marker or Marker(self.marker).evaluate(dict(markers))


def read_ties(folders: Iterable[Path], configured: Sequence[Index]) -> list[Tie]:
    """List the ties of the projects that these folders are in, and of their workspaces, the most specific first."""
    ties = []
    for folder in folders:
        workspace = workspace_of(folder)
        own = [each for each in (folder, *folder.parents) if each in workspace][:1]
        for project in dict.fromkeys([*own, *workspace]):
            ties += _ties_of(project, workspace[0], configured)
    return ties


def _ties_of(project: Path, root: Path, configured: Sequence[Index]) -> list[Tie]:
    by_name: dict[str, Index] = {}
    for index in [*_indexes_of(project), *_indexes_of(root), *configured]:
        by_name.setdefault(index.name, index)

    pyproject = project / "pyproject.toml"
    ties = []
    with reading_settings(pyproject):
        for package, given in read_uv_table(pyproject).get("sources", {}).items():
            sources = given if isinstance(given, list) else [given]
            for source in sources:
                if source.get("index") not in by_name:
                    continue
                tie = Tie(normalise(package), by_name[source["index"]])
                if "marker" in source:
                    tie = replace(tie, marker=str(Marker(source["marker"])))
                # A side does not always say which extras it has. If it has a package that only one brings, it has that.
                if len(sources) > 1 or tie.package in _always_needed(pyproject):
                    tie = replace(tie, extra=source.get("extra", ""), group=source.get("group", ""))
                ties.append(tie)
    return ties


def _always_needed(pyproject: Path) -> set[str]:
    lines = parse_toml(read_text(pyproject), str(pyproject)).get("project", {}).get("dependencies", [])
    return {normalise(name[1]) for line in lines if (name := _NAME.match(line))}


def _indexes_of(project: Path) -> list[Index]:
    with reading_settings(project / "pyproject.toml"):
        return indexes_in(read_uv_table(project / "pyproject.toml"), project)
