"""Lets uv resolve requirements files with options that only pip knows."""

from __future__ import annotations

import os
import re
import tempfile
from pathlib import Path

from bisect_deps.model.binaries import ALL, NONE
from bisect_deps.model.packages import normalise
from bisect_deps.textfile import read_text

_MOST_FILES = 1000
_PROJECT_SUFFIXES = (".toml", ".py", ".cfg")
_POLICY_OF_OPTION = {"--all-releases": "allow", "--only-final": "disallow"}

_RELEASE_OPTION = re.compile(r"(?<!\S)(--all-releases|--only-final)[= \t]+(\S+)")
_OTHER_OPTION = re.compile(r"""(?<!\S)(?:--no-require-hashes|--config-settings[= \t]+(?:"[^"]*"|'[^']*'|[^\s"'])+)""")
_COMMENT = re.compile(r"(?<!\S)#.*")
# An option whose path counts from the file's own folder.
_PATH_OPTION = re.compile(
    r"^[ \t]*(-r|-c|-f|--requirement|--constraint|--find-links)[= \t]*([^\s=].*)$", flags=re.MULTILINE
)


class Translator:
    """Makes copies of such files that uv can read, and gathers the arguments that say what was taken out."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._policies: dict[str, str] = {}  # on pre-releases, by package or ALL
        self._copies: dict[Path, Path] = {}

    def readable(self, file: Path) -> Path:
        """Return the file itself, unless it or a file that it includes has such an option."""
        if file.suffix in _PROJECT_SUFFIXES or not file.is_file() or len(self._copies) > _MOST_FILES:
            return file
        if file not in self._copies:
            self._copies[file] = file  # so that a file which includes itself comes to an end
            self._copies[file] = self._translate(file)
        return self._copies[file]

    def prerelease_arguments(self, otherwise: str | None) -> list[str]:
        """Return uv's options for pre-releases. `otherwise` is the policy where no file gives one."""
        policies = dict(self._policies)
        general = policies.pop(ALL, otherwise)
        arguments = [f"--prerelease-package={name}={policy}" for name, policy in policies.items()]
        if general:
            arguments.append(f"--prerelease={general}")
        return arguments

    def _translate(self, file: Path) -> Path:
        text = _COMMENT.sub("", read_text(file)).replace("\r\n", "\n").replace("\\\n", " ")
        cleaned = _OTHER_OPTION.sub("", _RELEASE_OPTION.sub(self._take_policy, text))
        needs_copy = cleaned != text

        def relocate(option: re.Match[str]) -> str:
            nonlocal needs_copy
            path = Path(os.path.abspath(file.parent / option[2].strip().strip("'\"")))
            if not os.path.exists(path):  # a URL, or uv's to complain of
                return option[0]
            if option[1] in ("-f", "--find-links"):
                return f"{option[1]} {path.as_uri()}"
            included = self.readable(path)
            needs_copy = needs_copy or included != path
            return f"{option[1]} {included.as_uri()}"

        relocated = _PATH_OPTION.sub(relocate, cleaned)
        if not needs_copy:
            return file
        copy = Path(tempfile.mkdtemp(dir=self._folder), file.name)
        copy.write_text(relocated, encoding="utf-8")
        return copy

    def _take_policy(self, option: re.Match[str]) -> str:
        policy = _POLICY_OF_OPTION[option[1]]
        for name in filter(None, option[2].split(",")):
            if name == ALL:
                self._policies = {ALL: policy}
            elif name == NONE:
                self._policies = {other: its for other, its in self._policies.items() if its != policy}
            else:
                self._policies[normalise(name)] = policy
        return ""
