"""A virtual environment's folder."""

from __future__ import annotations

import json
import re
from importlib.metadata import distributions
from pathlib import Path

from bisect_deps.model.errors import input_error
from bisect_deps.model.packages import Package, Snapshot, normalise
from bisect_deps.snapshots.reading import Collector, Document, git_url
from bisect_deps.textfile import read_text


def read(document: Document) -> Snapshot:
    folder = Path(document.name)
    sites = [*sorted(folder.glob("lib/*/site-packages")), *folder.glob("Lib/site-packages")]
    site = sites[-1] if sites else folder
    found = Collector(document)
    for installed in sorted(distributions(path=[str(site)]), key=lambda each: each.metadata["Name"] or ""):
        if not (name := installed.metadata["Name"]):
            continue
        try:
            origin = json.loads(installed.read_text("direct_url.json") or "{}")
        except ValueError:
            raise input_error(document.name, None, f"direct_url.json of {name} is not valid JSON") from None
        url = origin.get("url")
        if vcs := origin.get("vcs_info"):
            url = git_url(url, vcs.get("commit_id"), origin.get("subdirectory"))
        editable = origin.get("dir_info", {}).get("editable", False)
        found.add(Package(normalise(name), installed.version, url=url, editable=editable))
    if not found.packages and not sites:
        raise input_error(document.name, None, "is a folder, but holds no Python environment")
    config = folder / "pyvenv.cfg"
    if config.is_file() and (
        python := re.search(r"^version(?:_info)?\s*=\s*(\d+(\.\d+){1,2})", read_text(config), re.M)
    ):
        found.facts["Python"] = python[1]
    return Snapshot(document.name, tuple(found.packages.values()), facts=found.facts, site_packages=str(site.resolve()))
