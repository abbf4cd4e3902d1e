"""What kind of project a pyproject.toml describes, and which other files belong to it."""

from __future__ import annotations

import glob
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bisect_deps.model.packages import TextEnum, normalise
from bisect_deps.pins.pip_lines import path_from
from bisect_deps.pins.pyproject.sections import DEPENDENCIES, POETRY, POETRY_RUNTIME, UV, children
from bisect_deps.pins.toml_edits import value_at
from bisect_deps.pins.toml_layout import Keys
from bisect_deps.textfile import parse_toml, read_text

_WORKSPACE = (*UV, "workspace")
_SETUPTOOLS = ("tool", "setuptools", "dynamic")
_HATCH = ("tool", "hatch", "metadata", "hooks", "requirements_txt")
_NOT_A_PACKAGE = ((*UV, "package"), (*POETRY, "package-mode"), ("tool", "pdm", "distribution"))  # each, if false


class Tool(TextEnum):
    UV = "uv"
    POETRY = "poetry"
    PDM = "pdm"


@dataclass(frozen=True)
class Project:
    path: Path
    document: Any

    @property
    def name(self) -> str:
        return normalise(str(self._at("project", "name") or self._at(*POETRY, "name") or ""))

    @property
    def tool(self) -> Tool | None:
        """The tool that manages the project. A lock is better evidence of that than a table of settings."""
        for tool in Tool.UV, Tool.POETRY, Tool.PDM:
            if self.path.with_name(f"{tool}.lock").exists():
                return tool
        if self.workspace_root:
            return Tool.UV
        for tool in Tool.POETRY, Tool.UV:
            if self._at("tool", tool.value) is not None:
                return tool
        settings = self._at("tool", "pdm")
        only_builds = bool(settings) and set(settings) <= {"build", "version"}  # those are for its build backend
        if settings is not None and not only_builds:
            return Tool.PDM
        return None

    @property
    def is_library(self) -> bool:
        """Whether other people install the project from its metadata."""
        classifiers = self._strings("project", "classifiers") + self._strings(*POETRY, "classifiers")
        return self.is_package and not any(classifier.startswith("Private ::") for classifier in classifiers)

    @property
    def is_package(self) -> bool:
        """Whether the project itself is built and installed."""
        if any(value_at(self.document, keys) is False for keys in _NOT_A_PACKAGE):
            return False
        if "build-system" in self.document or self._at(*UV, "package") or self._at("tool", "pdm", "distribution"):
            return True
        return self._at(*POETRY) is not None and bool(self.name)

    @property
    def has_static_dependencies(self) -> bool:
        """Whether `project.dependencies` is where the runtime dependencies are, even if there are none yet."""
        return "project" in self.document and "dependencies" not in self._strings("project", "dynamic")

    @property
    def runtime_files(self) -> list[Path]:
        """The requirements files that the runtime dependencies are read from."""
        names = self._strings(*_SETUPTOOLS, "dependencies", "file")
        if self._at(*_HATCH) is not None and not self.has_static_dependencies:
            names += self._strings(*_HATCH, "files") or self._strings(*_HATCH, "filename") or ["requirements.txt"]
        return [path_from(self.path.parent, name) for name in names]

    @property
    def extra_files(self) -> list[Path]:
        names = []
        for keys in children(self.document, *_SETUPTOOLS, "optional-dependencies"):
            names += self._strings(*keys, "file")
        for keys in children(self.document, *_HATCH, "optional-dependencies"):
            names += self._strings(*keys)
        return [path_from(self.path.parent, name) for name in names]

    @property
    def setup_files(self) -> list[Path]:
        """setup.cfg and setup.py, if this file leaves the dependencies to them."""
        if self.has_static_dependencies or self.runtime_files:
            return []
        if self._at(*DEPENDENCIES) or self._at(*POETRY_RUNTIME.keys):
            return []
        paths = [self.path.with_name("setup.cfg"), self.path.with_name("setup.py")]
        return [path for path in paths if path.is_file()]

    @property
    def members(self) -> list[Path]:
        """The pyproject.toml of each other member, if this is the root of a uv workspace."""
        folders = self._matching((*_WORKSPACE, "members")) - self._matching((*_WORKSPACE, "exclude"))
        paths = [folder / "pyproject.toml" for folder in sorted(folders - {self.path.parent})]
        return [path for path in paths if path.is_file()]

    @property
    def workspace_root(self) -> Path | None:
        """The pyproject.toml of the uv workspace that this is a member of. As in uv, only the nearest one counts."""
        if self._at(*_WORKSPACE) is not None:
            return None
        for folder in Path(os.path.abspath(self.path)).parent.parents:
            path = folder / "pyproject.toml"
            if not path.is_file():
                continue
            if not self.path.is_absolute():
                path = Path(os.path.relpath(path))
            root = Project(path, parse_toml(read_text(path), str(path)))
            if self.path.resolve() in [member.resolve() for member in root.members]:
                return path
            break
        return None

    def _matching(self, keys: Keys) -> set[Path]:
        folder = self.path.parent
        patterns = [os.path.join(glob.escape(str(folder)), pattern) for pattern in self._strings(*keys)]
        return {Path(os.path.normpath(name)) for pattern in patterns for name in glob.glob(pattern, recursive=True)}

    def _at(self, *keys: str) -> Any:
        return value_at(self.document, keys)

    def _strings(self, *keys: str) -> list[str]:
        """Return a setting that is one string, or a list of them."""
        value = self._at(*keys)
        if not isinstance(value, list):
            value = [value]
        return [item for item in value if isinstance(item, str)]
