"""The command in the header of a compiled requirements file. It is read as data, and never run as it stands."""

from __future__ import annotations

import os
import re
import shlex
from dataclasses import dataclass, field
from pathlib import Path

from bisect_deps.snapshots.recognition import relock_command

UV = "uv pip compile"
PIP_TOOLS = "pip-compile"

_FLAG = re.compile(
    r"""
    --(no-)?(
        allow-unsafe | annotate | build | build-isolation | config | deps | generate-hashes | header | index | pre
        | reuse-hashes | sources | strip-extras | strip-markers | universal
        | emit-(index-url | find-links | trusted-host | options | build-options | index-annotation | marker-expression)
    )
    | --all-extras | --all-build-deps | --only-build-deps
    """,
    re.VERBOSE,
)
_WITH_VALUE = re.compile(
    r"""
    --(
        annotation-style | build-deps-for | exclude-newer(-package)? | extra | fork-strategy | format | group
        | index-strategy | max-rounds | newline | no-binary | no-emit-package | only-binary | prerelease
        | python-platform | python-version | resolution | resolver | torch-backend | trusted-host | unsafe-package
        | uploaded-prior-to | index | default-index | index-url | extra-index-url | find-links
    )
    """,
    re.VERBOSE,
)
_WITH_FILE = re.compile(r"--(constraint|override|build-constraint|exclude)s?")
# These say how that one run went, and nothing about the lock.
_IGNORED_FLAGS = ("--upgrade", "-U", "--quiet", "-q", "--verbose", "-v", "--rebuild", "--refresh", "--no-cache")
_IGNORED_WITH_VALUE = ("--upgrade-package", "--cache-dir")
_LONG_NAMES = {
    "-b": "--build-constraint",
    "-c": "--constraint",
    "-f": "--find-links",
    "-i": "--index-url",
    "-o": "--output-file",
    "-p": "--python",
    "-P": "--upgrade-package",
}


@dataclass
class Header:
    program: str  # UV or PIP_TOOLS
    sources: list[str] = field(default_factory=list)
    output: str | None = None
    options: list[str] = field(default_factory=list)  # each is one word, such as `--extra=docs`
    file_options: list[tuple[str, str]] = field(default_factory=list)  # such as ("--constraint", "base.txt")
    unknown: list[str] = field(default_factory=list)

    @property
    def files(self) -> list[str]:
        return [*self.sources, *(file for _, file in self.file_options)]

    def folder_for(self, lock: Path) -> Path | None:
        """Return the folder in which the command was run, going by the files that it names."""
        for folder in (*lock.parents, Path.cwd()):
            writes_the_lock = not self.output or Path(os.path.abspath(folder / self.output)) == lock
            if writes_the_lock and all((folder / source).is_file() for source in self.sources):
                return folder
        return None


def read_header(lock: Path) -> Header | None:
    """Return the header of a file that uv or pip-tools compiled, or else None."""
    command = relock_command(lock) or ""
    program = next((each for each in (UV, PIP_TOOLS) if command.startswith(each)), None)
    if not program:
        return None
    try:
        words = shlex.split(command.removeprefix(program))
    except ValueError:
        return None
    header = Header(program)
    while words:
        _take_argument(words, header)
    if not header.sources:  # pip-compile has defaults
        defaults = ("requirements.in", "setup.py", "pyproject.toml", "setup.cfg")
        header.sources = [name for name in defaults if lock.with_name(name).is_file()][:1]
    return header


def _take_argument(words: list[str], header: Header) -> None:
    """Move the first argument, with its value, from the words to the header."""
    word = words.pop(0)
    if not word.startswith("-"):
        header.sources.append(word)
        return
    if _FLAG.fullmatch(word) and word != "--index":
        header.options.append(word)
        return
    if word in _IGNORED_FLAGS:
        return

    name, equals, value = word.partition("=")
    name = _LONG_NAMES.get(name, name)
    if not equals and words and not words[0].startswith("-"):
        value = words.pop(0)
    if name == "--output-file":
        header.output = value
    elif name == "--python" and re.fullmatch(r"\d[\d.]*", value):
        header.options.append(f"--python-version={value}")
    elif _WITH_FILE.fullmatch(name):
        header.file_options.append((name, value))
    elif _WITH_VALUE.fullmatch(name):
        header.options.append(f"{name}={value}")
    elif name not in _IGNORED_WITH_VALUE:
        header.unknown.append(name)
