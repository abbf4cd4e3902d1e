"""A package as conda's lists show it. Those that pip installed are searched, and the others can only be shown."""

from __future__ import annotations

import re
from dataclasses import dataclass

from bisect_deps.snapshots.collector import Place
from bisect_deps.snapshots.formats.conda import ONLY_THE_PIP_PART
from bisect_deps.snapshots.logs.mentions import file_name
from bisect_deps.snapshots.pasted import ListCollector

_ROW = re.compile(r"(?P<name>\w[\w.+-]*)\s+(?P<version>v?\d\S*|custom)\s+(?P<build>\S+)(?:\s+(?P<channel>\S+)){0,2}")
_ARCHIVE = re.compile(r"(?P<name>.+)-(?P<version>[^-]+)-(?P<build>[^-]+)\.(?:conda|tar\.bz2)")


@dataclass(frozen=True)
class CondaRow:
    name: str
    version: str
    build: str
    channel: str | None = None

    @property
    def is_from_pip(self) -> bool:
        return self.build in ("pypi_0", "<pip>") or self.channel == "pypi"

    @property
    def is_editable(self) -> bool:
        return self.build == "dev_0"

    @property
    def label(self) -> str:
        """The release, as `conda env export` spells it."""
        return f"{self.version}={self.build}"


def row_in_columns(text: str) -> CondaRow | None:
    """Read a row such as `zlib  1.3  h2  conda-forge`."""
    if row := _ROW.fullmatch(text):
        return CondaRow(**row.groupdict())
    return None


def row_in_url(url: str) -> CondaRow | None:
    """Read a URL that ends as zlib-1.3-h2.conda does."""
    if archive := _ARCHIVE.fullmatch(file_name(url)):
        return CondaRow(**archive.groupdict())
    return None


def add_conda_row(found: ListCollector, row: CondaRow, place: Place) -> None:
    if row.is_editable:
        found.leave_out_project(row.name)
    elif row.is_from_pip:
        found.add_row(row.name, row.version, place)
    elif row.name == "python":
        found.facts["Python"] = row.version
    else:
        earlier = found.conda_packages.setdefault(row.name, row.label)
        if earlier != row.label:
            raise place.error(f"{row.name} is at two versions, {earlier} and {row.label}")
        found.note(f"{found.document.name}: {ONLY_THE_PIP_PART}")
