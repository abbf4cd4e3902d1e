"""What a line of a requirements file is, wherever such lines are kept."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from pathlib import Path

from bisect_deps.pins.requirement_text import parse_requirement
from bisect_deps.snapshots.requirement_lines import NAME, split_options

_INCLUDE = re.compile(r"(?:-[rc]\s*|--(?:requirement|constraint)[=\s]\s*)(?P<name>.+)")
_OPTION = re.compile(r"-[rceif]\s*\S.*|--[a-z][a-z-]+(?:[=\s].*)?")
_LOCATION = re.compile(
    r"""
    (?: (?: [\w+]+:// | file: | \$\{\w+\} ) \S*          # a URL
      | (?: \.\.? | ~ ) (?: [/\\] [^:=]* | \[.*\] )?     # a path from here or from home
      | (?: [A-Z]: )? [\w.-]* [/\\] [^\s:=]+             # another path
      | [\w.-]+ /
      | [\w.+-]+ \. (?: whl | zip | tar\.\w+ ) (?: \[.*\] )?
    )
    (?: \s* ; .* )?
    """,
    re.VERBOSE,
)
_WITH_PATH = re.compile(
    r"""
    (?P<option> -[rcef] \s* | --(?:requirement|constraint|editable|find-links) [=\s] \s* )?
    (?P<path> [^\[;]+ )
    (?P<rest> .* )  # extras, and a marker
    """,
    re.VERBOSE,
)
# Such as `lib==${VERSION}`, or `lib>=1.*`, which only some installers take.
_LOOSE_REQUIREMENT = re.compile(rf"{NAME}\s*(?:\[[^\]]*\]\s*)?(?:[<>]=?|[=!~]=)\s*[\d$][^;]*(?:;.*)?")


def is_pip_line(line: str) -> bool:
    """Say whether a logical line is a requirement, a location or an option."""
    if line.startswith("-"):
        return bool(_OPTION.fullmatch(line))
    text, _ = split_options(line)
    return bool(parse_requirement(text) or _LOCATION.fullmatch(text) or _LOOSE_REQUIREMENT.fullmatch(text))


def has_hashes(line: str) -> bool:
    _, options = split_options(line)
    return "--hash" in options


def included_files(lines: Iterable[str], folder: Path) -> list[Path]:
    """Return the files that `-r` and `-c` lines name. One at a URL cannot be edited, and is left out."""
    paths = []
    for line in lines:
        include = _INCLUDE.fullmatch(line)
        if include and "://" not in include["name"]:
            name = include["name"].strip("'\"").removeprefix("file:")
            paths.append(path_from(folder, os.path.expandvars(name)))
    return paths


def path_from(folder: Path, name: str) -> Path:
    """Join a folder and a relative name, without any `..` unless a link makes it matter."""
    path = folder / name
    plain = Path(os.path.normpath(path))
    if plain.resolve() == path.resolve():
        return plain
    return path


def with_absolute_path(line: str, folder: Path) -> str:
    """Return a line that means the same in any folder, for one whose paths count from this folder."""
    parts = _WITH_PATH.fullmatch(line.strip())
    if not parts or "://" in parts["path"]:
        return line
    path = parts["path"].strip("'\"")
    if not parts["option"] and not _LOCATION.fullmatch(path):
        return line
    return (parts["option"] or "") + str(path_from(folder, path.removeprefix("file:"))) + parts["rest"]
