"""An installed distribution: its files and its metadata."""

from __future__ import annotations

import base64
import csv
import hashlib
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from email.message import Message
from email.parser import HeaderParser
from functools import cached_property
from pathlib import Path

from bisect_deps.model.packages import normalise

Tools = tuple[tuple[str, str], ...]  # the names and versions that a build ran with
MODULE_SUFFIXES = (".py", ".so", ".pyd")


@dataclass(frozen=True)
class Unavailable:
    """No index offers the release for this interpreter."""

    message: str


@dataclass(frozen=True)
class Broken:
    """The release was fetched, and does not build or install."""

    output: str
    tools: Tools = ()


def digest_of(path: str | Path) -> str:
    """As RECORD spells it."""
    digest = hashlib.sha256()
    with open(path, "rb") as stream:
        while block := stream.read(1 << 20):
            digest.update(block)
    return "sha256=" + base64.urlsafe_b64encode(digest.digest()).rstrip(b"=").decode()


def installed_in(site: str | Path) -> dict[str, str]:
    """The metadata folder of each distribution there, by name."""
    names = sorted(os.listdir(site)) if os.path.isdir(site) else []
    folders = [name for name in names if name.endswith((".dist-info", ".egg-info"))]
    return {normalise(re.split(r"-\d|\.(?:dist|egg)-info", folder)[0]): folder for folder in folders}


@dataclass(frozen=True, eq=False)
class Contents:
    site: str
    info: str  # the metadata folder, within `site`
    linked: bool = False  # part of the base environment, and so used in place
    tools: Tools = ()

    @cached_property
    def metadata(self) -> Message:
        info = Path(self.site, self.info)
        file = next((each for each in (info / "METADATA", info / "PKG-INFO", info) if each.is_file()), None)
        text = file.read_text("utf-8", "replace") if file else ""
        return HeaderParser().parsestr(text.partition("\n\n")[0])

    @property
    def version(self) -> str:
        return str(self.metadata["Version"] or "")

    @cached_property
    def files(self) -> Mapping[str, str]:
        """Each path, relative to site-packages, with its digest if one is recorded."""
        record = Path(self.site, self.info, "RECORD")
        if not record.is_file():
            return dict.fromkeys(self._unrecorded_files(), "")
        rows = csv.reader(record.read_text("utf-8", "surrogateescape").splitlines())
        return {row[0]: "".join(row[1:2]) for row in rows if row and "__pycache__" not in row[0] and row[0][-1:] != "/"}

    def _unrecorded_files(self) -> Iterator[str]:
        """What an egg-info installation, or one by the system's packager, most likely owns."""
        top_level = Path(self.site, self.info, "top_level.txt")
        names = top_level.read_text().split() if top_level.is_file() else [self.info.split("-")[0]]
        for root in [Path(self.site, name) for name in (self.info, *names, *(f"{name}.py" for name in names))]:
            for path in [root, *root.rglob("*")]:
                if path.is_file() and "__pycache__" not in path.parts:
                    yield os.path.relpath(path, self.site)

    def digest(self, path: str) -> str:
        recorded = self.files[path]
        return recorded if recorded.startswith("sha256=") else digest_of(os.path.join(self.site, path))

    @cached_property
    def fingerprint(self) -> str:
        """Changes when a wheel is rebuilt with other code. Scripts and metadata differ from install to install."""
        code = [path for path in sorted(self.files) if not path.startswith(("..", self.info))]
        present = [path for path in code if self.files[path] or os.path.exists(os.path.join(self.site, path))]
        return hashlib.sha256(repr([(path, self.digest(path)) for path in present]).encode()).hexdigest()[:16]

    @cached_property
    def modules(self) -> Mapping[str, str]:
        """Each importable module, with its file."""
        found = {}
        for path in self.files:
            if path.endswith(MODULE_SUFFIXES):
                *parents, file = path.split("/")
                parts = [*parents, file.split(".")[0]]
                parts = parts[:-1] if parts[-1] == "__init__" else parts
                if parts and all(map(str.isidentifier, parts)):
                    found[".".join(parts)] = path
        return found

    @cached_property
    def top_modules(self) -> list[str]:
        """Those inside no other of its modules. In a namespace that is `cuda.bindings`, not `cuda`."""

        def is_top(module: str) -> bool:
            return all(module[: dot.start()] not in self.modules for dot in re.finditer(r"\.", module))

        return [module for module in self.modules if is_top(module)]

    @cached_property
    def main_modules(self) -> list[str]:
        """The top modules, less strays such as `tests` that many wheels ship and many projects have too."""
        name = re.sub(r"[\W_]", "", str(self.metadata["Name"])).lower()
        alike = [
            each for each in self.top_modules if (bare := re.sub(r"[\W_]", "", each).lower()) in name or name in bare
        ]
        strays = ("test", "doc", "example", "script", "benchmark", "conftest", "setup")
        return alike or [module for module in self.top_modules if not module.startswith(strays)]
