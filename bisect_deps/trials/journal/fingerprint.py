"""The content of the user's files that can change a verdict. The journal stores these entries as they are."""

from __future__ import annotations

import hashlib
import os
import re
import shlex
import subprocess
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from bisect_deps.installs.contents import digest_of

CODE = (".py", ".pyx", ".sh", ".bash", ".cu", ".c", ".cpp")
CODE_AND_SETTINGS = (*CODE, ".toml", ".cfg", ".ini")
LARGEST_READ = 64 << 20  # larger files count by size and time
MOST_FILES = 5000  # from one folder, of those that git does not track
GIT_INDEX_PREFIX = "git index of "  # opens the name of the entry that stands for a repository's tracked files
OVERLOOKED_PREFIX = "overlooked by git: "  # opens the entry of a file whose edits `git status` would not name

# An output redirection with its target, as in `> out.txt`, `>>"my log"` and `>| out.txt`.
_REDIRECTION = re.compile(r""">>?\|?\s*("[^"]*"|'[^']*'|[^\s;&|)]+)""")
# What may stand around a path inside a shell word, as in `--config=a.toml` and `test_a.py::test_b`.
_SEPARATORS = re.compile(r"""[\s;&|<>()=,:'"`]+""")
# The text between any two quotes, as the file in `python -c "open('my data.csv')"`.
_BETWEEN_QUOTES = re.compile(r"""(?<=['"])[^'"]+(?=['"])""")
_DOTTED_NAME = re.compile(r"\w+(\.\w+)*")
_WHOLE_REPOSITORY = ":/"  # as a git pathspec
_SUBMODULE = "160000"  # its mode in git's index
_WATCHED = "H"  # the tag of a tracked file that is neither assume-unchanged nor skip-worktree


class Fingerprint:
    def __init__(self, commands: Iterable[str], folders: Iterable[str], ours: Iterable[str]) -> None:
        """Cover the files that the commands name, and the code in the current folder and in `folders`.

        `ours` holds the paths that bisect-deps itself writes, which are left out.
        """
        self._commands = list(commands)
        self._folders = list(dict.fromkeys([".", *folders]))
        self._ours = tuple(f"{os.path.abspath(path)}/" for path in ours)
        self._known_digests: dict[tuple[str, int, int, int], str] = {}

    def take(self) -> dict[str, str]:
        """Return a digest for each file, by path. Tracked files that are as git has them share one entry."""
        paths = []
        for command in self._commands:
            paths += named_paths(command)
        folders_to_walk = [path for path in paths if os.path.isdir(path) and not os.path.isabs(path)]

        entries = {}
        overlooked = []
        for folder in self._folders:
            index = run_git(folder, "ls-files", "--stage", "-z", _WHOLE_REPOSITORY)
            if index is None:
                folders_to_walk.append(folder)
            else:
                entries[GIT_INDEX_PREFIX + folder] = hashlib.sha256(os.fsencode(index)).hexdigest()
                paths += _modified_files(folder) + _untracked_code(folder)
                overlooked += _overlooked_files(folder)
        for folder in folders_to_walk:
            paths += islice(_code_under(folder), MOST_FILES)

        for path in map(os.path.normpath, paths):
            if not os.path.isdir(path) and not self._is_ours(path):
                entries[path] = self._digest(path)
        for path in map(os.path.normpath, overlooked):
            if path not in entries and os.path.isfile(path) and not self._is_ours(path):
                entries[OVERLOOKED_PREFIX + path] = self._digest(path)
        return entries

    def collecting_files(self) -> set[str]:
        """Return the files that the commands append to, which are meant to differ after every run."""
        paths = [path for command in self._commands for path in appended_paths(command)]
        return {os.path.normpath(os.path.expanduser(os.path.expandvars(path))) for path in paths}

    def _is_ours(self, path: str) -> bool:
        return f"{os.path.abspath(path)}/".startswith(self._ours)

    def _digest(self, path: str) -> str:
        """Return a file's digest, and read it only if it has changed since the last time."""
        try:
            status = os.stat(path)
            if status.st_size >= LARGEST_READ:
                return f"({status.st_size}, {status.st_mtime_ns})"
            version = (path, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
            if version not in self._known_digests:
                self._known_digests[version] = digest_of(path)
        except OSError:
            return "unreadable"
        return self._known_digests[version]


def is_code(path: str) -> bool:
    """Whether the file is source code or an executable."""
    return path.endswith(CODE) or (os.path.isfile(path) and os.access(path, os.X_OK))


def is_tracked(path: str) -> bool:
    """Whether git tracks the file."""
    folder, name = os.path.split(path)
    return bool(run_git(folder or ".", "ls-files", "--", name))


def named_paths(command: str) -> list[str]:
    """Return the files and folders that a command names, leaving out those that it redirects output to."""
    found = set()
    for word in _possible_paths(_REDIRECTION.sub(" ", command)):
        if not word.strip("/"):  # a lone slash more likely divides than names the root
            continue
        path = os.path.expanduser(os.path.expandvars(word))
        if os.path.isfile(path) or os.path.isdir(path):
            found.add(os.path.normpath(path))
    return sorted(found)


def appended_paths(command: str) -> list[str]:
    """Return the files that a command appends to with `>>`, which are meant to collect from every run."""
    targets = [match[1] for match in _REDIRECTION.finditer(command) if match[0].startswith(">>")]
    return [target.strip("'\"") for target in targets]


def _possible_paths(command: str) -> list[str]:
    """Cut a command into words in several ways, since a path may be quoted, or be part of a longer word."""
    try:
        words = shlex.split(command)
    except ValueError:  # unbalanced quotes
        words = []
    words += _SEPARATORS.split(command)
    words += _BETWEEN_QUOTES.findall(command)
    module_files = [word.replace(".", "/") + ".py" for word in words if _DOTTED_NAME.fullmatch(word)]  # for `python -m`
    return words + module_files


def _modified_files(folder: str) -> list[str]:
    names = _git_list_files(folder, "--modified", _WHOLE_REPOSITORY)
    return [os.path.join(folder, name) for name in names]


def _untracked_code(folder: str) -> list[str]:
    names = _git_list_files(folder, "--others", "--exclude-standard")
    code = [name for name in names if name.endswith(CODE_AND_SETTINGS) and "site-packages" not in name]
    return [os.path.join(folder, name) for name in code[:MOST_FILES]]


def _overlooked_files(folder: str) -> list[str]:
    """Return the code in submodules, ignored code beside tracked files, and files that git assumes unchanged."""
    paths: list[str] = []
    for line in _git_list_files(folder, "--stage", "-v", _WHOLE_REPOSITORY):
        description, _, name = line.partition("\t")
        tag, mode, *_ = description.split()
        if mode == _SUBMODULE:
            paths += islice(_code_under(os.path.join(folder, name)), MOST_FILES)
        elif tag != _WATCHED:
            paths.append(os.path.join(folder, name))
    ignored = _git_list_files(folder, "--others", "--ignored", "--exclude-standard", "--directory")
    paths += [os.path.join(folder, name) for name in ignored if name.endswith(CODE_AND_SETTINGS)]
    return paths[:MOST_FILES]


def _git_list_files(folder: str, *arguments: str) -> list[str]:
    listing = run_git(folder, "ls-files", "-z", *arguments) or ""
    return [name for name in listing.split("\0") if name]


def run_git(folder: str, *arguments: str) -> str | None:
    """Return git's output, or None if the folder is in no repository or git fails."""
    start = Path(os.path.abspath(folder))
    if not any(os.path.exists(ancestor / ".git") for ancestor in (start, *start.parents)):
        return None
    try:
        done = subprocess.run(["git", "-C", folder, *arguments], capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return None
    return os.fsdecode(done.stdout)


def _code_under(top: str) -> Iterator[str]:
    """Yield code and settings in a fixed order. Venvs, caches, hidden folders and node_modules are passed over."""
    for folder, subfolders, files in islice(os.walk(top), MOST_FILES):
        if "pyvenv.cfg" in files or "CACHEDIR.TAG" in files:
            subfolders.clear()
            continue
        subfolders[:] = sorted(name for name in subfolders if not name.startswith(".") and name != "node_modules")
        for name in sorted(files):
            if name.endswith(CODE_AND_SETTINGS):
                yield os.path.join(folder, name)
