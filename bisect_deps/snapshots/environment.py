"""Reads a side that is the folder of a venv or a conda environment, or a site-packages folder."""

from __future__ import annotations

import json
import re
from dataclasses import replace
from importlib.metadata import Distribution
from pathlib import Path

from bisect_deps.model.errors import input_error
from bisect_deps.model.packages import Package, normalise
from bisect_deps.model.snapshots import Snapshot
from bisect_deps.snapshots.collector import Collector
from bisect_deps.snapshots.conda_meta import read_conda_meta
from bisect_deps.snapshots.formats.conda import ONLY_THE_PIP_PART
from bisect_deps.snapshots.opening import document_on_disk
from bisect_deps.snapshots.sources import with_direct_url
from bisect_deps.textfile import read_text

_PYTHON_SETTING = re.compile(r"^version(?:_info)?\s*=\s*(\d+(\.\d+){1,2})", re.MULTILINE)  # version_info = 3.12.1


def read_environment(side: str) -> Snapshot:
    folder = Path(side)
    sites = [*sorted(folder.glob("lib/*/site-packages")), *folder.glob("Lib/site-packages")]
    site = sites[-1] if sites else folder
    found = Collector(document_on_disk(side, b""))
    conda = read_conda_meta(folder)
    for installed in _distributions(site, leaving_out=conda.metadata_folders):
        found.add(_package(installed, side))
    if not found.packages and not sites:
        raise input_error(
            side, None, "is a folder, but holds no Python environment; give a venv's folder, a lockfile or a CI log"
        )
    if python := conda.python or _python_version(folder):
        found.facts["Python"] = python
    if conda.packages:
        found.notes.append(f"{side}: {ONLY_THE_PIP_PART}")
    return replace(found.snapshot(), site_packages=str(site.resolve()), conda_packages=conda.packages)


def _distributions(site: Path, leaving_out: set[str]) -> list[Distribution]:
    folders = [*site.glob("*.dist-info"), *site.glob("*.egg-info")]
    found = [Distribution.at(folder) for folder in folders if folder.name not in leaving_out]
    return sorted((each for each in found if each.metadata["Name"]), key=lambda each: each.metadata["Name"])


def _package(installed: Distribution, side: str) -> Package:
    name = installed.metadata["Name"]
    try:
        origin = json.loads(installed.read_text("direct_url.json") or "{}")
    except ValueError:
        raise input_error(side, None, f"direct_url.json of {name} is not valid JSON") from None
    return with_direct_url(Package(normalise(name), installed.version), origin)


def _python_version(folder: Path) -> str | None:
    config = folder / "pyvenv.cfg"
    if not config.is_file():
        return None
    if setting := _PYTHON_SETTING.search(read_text(config)):
        return setting[1]
    return None
