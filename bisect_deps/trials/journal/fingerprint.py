"""The content of the user's files that can change a verdict."""

from __future__ import annotations

import hashlib
import os
import re
import shlex
import subprocess
from collections.abc import Iterable, Iterator
from itertools import islice

from bisect_deps.installs.contents import digest_of

CODE = (".py", ".pyx", ".sh", ".bash", ".cu", ".c", ".cpp")
SETTINGS = (".toml", ".cfg", ".ini")
LARGEST_READ = 64 << 20  # larger files count by size and time
MOST_FILES = 5000  # from one folder outside git


def is_code(path: str) -> bool:
    return path.endswith(CODE) or (os.path.isfile(path) and os.access(path, os.X_OK))


def is_tracked(path: str) -> bool:
    return bool(_git(os.path.dirname(path) or ".", "ls-files", "--", os.path.basename(path)))


def named_paths(command: str) -> list[str]:
    """The files and folders that a command names, leaving out those that it redirects output to."""
    command = re.sub(r""">>?\|?\s*("[^"]*"|'[^']*'|[^\s;&|)]+)""", " ", command)
    try:
        words = shlex.split(command)
    except ValueError:
        words = []
    words += re.split(r"""[\s;&|<>()=,:'"`]+""", command) + re.findall(r"""(?<=['"])[^'"]+(?=['"])""", command)
    words += [word.replace(".", "/") + ".py" for word in words if re.fullmatch(r"\w+(\.\w+)*", word)]  # python -m
    paths = (os.path.expanduser(os.path.expandvars(word)) for word in words if word.strip("/"))
    return sorted({os.path.normpath(path) for path in paths if os.path.isfile(path) or os.path.isdir(path)})


class Fingerprint:
    def __init__(self, commands: Iterable[str], folders: Iterable[str], ours: Iterable[str]) -> None:
        """`ours` holds the paths that bisect-deps itself writes."""
        self._commands, self._folders = list(commands), list(folders)
        self._ours = tuple(os.path.abspath(path) for path in ours)
        self._digests: dict[tuple[str, int, int, int], str] = {}

    def take(self) -> dict[str, str]:
        """A digest for each file, by path. Tracked files that are as git has them share one entry."""
        found: dict[str, str] = {}
        paths = [path for command in self._commands for path in named_paths(command)]
        folders = [path for path in paths if os.path.isdir(path) and not os.path.isabs(path)]
        for folder in dict.fromkeys([".", *self._folders]):
            if (staged := _git(folder, "ls-files", "--stage", "-z", ":/")) is None:
                folders.append(folder)
                continue
            found[f"git index of {folder}"] = hashlib.sha256(os.fsencode(staged)).hexdigest()
            modified = _git(folder, "ls-files", "--modified", "-z", ":/") or ""
            untracked = _git(folder, "ls-files", "--others", "--exclude-standard", "-z") or ""
            code = [
                path for path in untracked.split("\0") if path.endswith(CODE + SETTINGS) and "site-packages" not in path
            ]
            paths += [os.path.join(folder, path) for path in (*modified.split("\0"), *code[:MOST_FILES]) if path]
        paths += [path for folder in folders for path in islice(_code_under(folder), MOST_FILES)]
        for path in map(os.path.normpath, paths):
            if not os.path.isdir(path) and not any(
                f"{os.path.abspath(path)}/".startswith(f"{each}/") for each in self._ours
            ):
                found[path] = self._digest(path)
        return found

    def _digest(self, path: str) -> str:
        try:
            status = os.stat(path)
            stamp = path, status.st_size, status.st_mtime_ns, status.st_ctime_ns
            if stamp not in self._digests:
                self._digests[stamp] = digest_of(path) if status.st_size < LARGEST_READ else str(stamp[1:3])
        except OSError:
            return "unreadable"
        return self._digests[stamp]


def _git(folder: str, *arguments: str) -> str | None:
    ancestors = os.path.abspath(folder).split(os.sep)
    if not any(os.path.exists(os.sep.join([*ancestors[:end], ".git"])) for end in range(1, len(ancestors) + 1)):
        return None
    try:
        done = subprocess.run(["git", "-C", folder, *arguments], capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return None
    return os.fsdecode(done.stdout)


def _code_under(top: str) -> Iterator[str]:
    for folder, subfolders, files in islice(os.walk(top), MOST_FILES):
        hidden = "pyvenv.cfg" in files or "CACHEDIR.TAG" in files
        subfolders[:] = (
            [] if hidden else sorted(name for name in subfolders if name[0] != "." and name != "node_modules")
        )
        yield from (
            os.path.join(folder, name) for name in sorted(files) if name.endswith(CODE + SETTINGS) and not hidden
        )
