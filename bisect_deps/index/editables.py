"""Lets uv resolve an editable project whose build backend, at that instant, is older than editable builds."""

from __future__ import annotations

import os
import re
import tempfile
from pathlib import Path

from bisect_deps.index.pip_only import Translator
from bisect_deps.model.packages import path_of
from bisect_deps.textfile import read_text

_EDITABLE = re.compile(r"""^[ \t]*(?:-e|--editable)[= \t]*(?P<target>["']?(?P<place>[^\[#"'\r\n]+).*)""", re.MULTILINE)
_RELATIVE_TO_FILE = re.compile(r"^[ \t]*(-r|-c|-f|--requirement|--constraint|--find-links)[= \t]*(\S+)", re.MULTILINE)


def lacks_editable_builds(output: str) -> bool:
    """Whether a build failed because its backend is older than the hook for editable installs."""
    return "has no attribute 'build_editable'" in output


class WithoutEditables(Translator):
    """Also takes `-e` off the requirements, and remembers their folders."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self._editables: set[str] = set()

    def plain(self, requirements: str) -> str:
        return _EDITABLE.sub(self._take_editable, requirements)

    def restore(self, lock: str) -> str:
        """Mark those folders as editable in the resolution, as the requirements had them."""
        import tomlkit  # slow to import, and a diff of two locks never gets here

        document = tomlkit.parse(lock).unwrap()
        for package in document.get("packages", []):
            if "directory" in package and os.path.abspath(package["directory"]["path"]) in self._editables:
                package["directory"]["editable"] = True
        return tomlkit.dumps(document)

    def _take_editable(self, line: re.Match[str]) -> str:
        place = line["place"].strip()
        self._editables.add(os.path.abspath(path_of(place) if place.startswith("file:") else place))
        return line["target"]

    def _translate(self, file: Path) -> Path:
        translated = super()._translate(file)
        text = read_text(translated)
        if not _EDITABLE.search(text):
            return translated

        def relocate(option: re.Match[str]) -> str:
            path = file.parent / option[2]
            if os.path.exists(path):
                return f"{option[1]} {path.as_uri()}"
            return option[0]

        copy = Path(tempfile.mkdtemp(dir=self._folder), file.name)
        copy.write_text(_RELATIVE_TO_FILE.sub(relocate, self.plain(text)), encoding="utf-8")
        return copy
