"""Reads the records that conda, mamba and pixi keep in an environment's `conda-meta` folder."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from pathlib import Path

from bisect_deps.model.errors import input_error
from bisect_deps.textfile import read_text

_METADATA_SUFFIXES = (".dist-info", ".egg-info")


@dataclass
class CondaMeta:
    python: str | None = None
    packages: dict[str, str] = field(default_factory=dict)  # as an export spells them: 1.3=h2
    metadata_folders: set[str] = field(default_factory=set)  # of the Python packages that conda installed


def read_conda_meta(environment: Path) -> CondaMeta:
    """Return what conda installed into a folder, which is nothing for a plain venv."""
    meta = CondaMeta()
    for path in sorted(environment.glob("conda-meta/*.json")):
        try:
            _add(json.loads(read_text(path)), meta)
        except (ValueError, KeyError, TypeError, AttributeError):
            raise input_error(str(path), None, "is no conda record: JSON with a name and a version") from None
    return meta


def _add(record: dict[str, str], meta: CondaMeta) -> None:
    if record["name"] == "python":
        meta.python = record["version"]
    else:
        meta.packages[record["name"]] = f"{record['version']}={record.get('build', '')}".rstrip("=")
    for file in record.get("files", ()):
        top = file.partition("site-packages/")[2].partition("/")[0]
        if top.endswith(_METADATA_SUFFIXES):
            meta.metadata_folders.add(top)
