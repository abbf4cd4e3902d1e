"""The user's tree as it was at the start. Only the files that git could not give back are saved beforehand."""

from __future__ import annotations

import os
import shutil
import subprocess
from collections.abc import Set
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from bisect_deps.trials.environment.syncing import Stamp
from bisect_deps.trials.journal.fingerprint import run_git
from bisect_deps.trials.tree.listing import is_report, list_tree

MOST_FILES_SAVED = 2000
MOST_BYTES_SAVED = 64 << 20
_REGULAR_FILE = "100"  # how its mode starts in git's index


@dataclass(frozen=True)
class _Blob:
    """A file's content in git."""

    name: str
    is_executable: bool


class Original:
    def __init__(self, root: str, shared_paths: Set[str], saved_folder: Path) -> None:
        """Take stock of the tree at `root`, or raise TooLarge. `shared_paths` are free to change."""
        self.root = root
        self.shared_paths = shared_paths
        self.listing = list_tree(root, shared_paths)
        self._saved_folder = saved_folder
        self._saved: dict[str, Path] = {}
        self._tracked = _tracked_files(root)
        self._modified = _git_paths(root, "--modified")
        self._save_what_git_lacks()

    def changed_paths(self) -> list[str]:
        """Return the files and folders that came, went or were written to. A new folder stands for its files."""
        before = self.listing
        now = list_tree(self.root, self.shared_paths)
        folders = before.folders ^ now.folders
        files = {path for path in before.files.keys() | now.files if before.files.get(path) != now.files.get(path)}
        changed = folders | {path for path in files if path in self._tracked or not is_report(path)}
        with_changed_files = {str(folder) for path in changed & files for folder in Path(path).parents}
        with_only_reports = {str(folder) for path in files for folder in Path(path).parents} - with_changed_files
        outermost = [path for path in changed - with_only_reports if os.path.dirname(path) not in folders]
        return sorted(outermost)

    def can_restore(self, path: str) -> bool:
        """Whether we have the file's first content, should it change."""
        return path in self._saved or self._is_as_in_git(path)

    def write(self, path: str, target: str) -> None:
        """Write the file as it was to `target`. One that cannot be restored is written as it is, or not at all."""
        source = os.path.join(self.root, path)
        if path in self._saved:
            shutil.copy2(self._saved[path], target, follow_symlinks=False)
            return
        with suppress(FileNotFoundError, PermissionError, IsADirectoryError, NotADirectoryError):
            shutil.copy2(source, target, follow_symlinks=False)
        if self._is_as_in_git(path) and not self.is_untouched(path):  # asked last, since a trial may still be writing
            self._write_from_git(path, Path(target))

    def is_untouched(self, path: str) -> bool:
        try:
            return Stamp.of(os.lstat(os.path.join(self.root, path))) == self.listing.files[path]
        except OSError:
            return False

    def _is_as_in_git(self, path: str) -> bool:
        return path in self._tracked and path not in self._modified

    def _write_from_git(self, path: str, target: Path) -> None:
        blob = self._tracked[path]
        command = ["git", "cat-file", "--filters", f"--path={path}", blob.name]  # the filters restore CRLF
        content = subprocess.run(command, cwd=self.root, capture_output=True, check=True).stdout
        target.unlink(missing_ok=True)
        target.write_bytes(content)
        if blob.is_executable:
            target.chmod(0o755)
        modified_ns = self.listing.files[path].mtime_ns
        os.utime(target, ns=(modified_ns, modified_ns))  # make goes by it

    def _save_what_git_lacks(self) -> None:
        """Save uncommitted work first, and then ignored files. Within each, the smallest come first."""
        files = self.listing.files
        uncommitted = self._modified | _git_paths(self.root, "--others", "--exclude-standard")
        lacking = [path for path in files if not self._is_as_in_git(path)]
        lacking.sort(key=lambda path: (path not in uncommitted, files[path].size))
        room = MOST_BYTES_SAVED
        for number, path in enumerate(lacking[:MOST_FILES_SAVED]):
            if files[path].size > room:
                continue
            target = self._saved_folder / str(number)
            with suppress(FileNotFoundError, PermissionError):
                shutil.copy2(os.path.join(self.root, path), target, follow_symlinks=False)
                self._saved[path] = target
                room -= files[path].size


def _tracked_files(root: str) -> dict[str, _Blob]:
    """Return the regular files in git's index, but for those whose edits git was told to overlook."""
    blobs = {}
    for line in _git_paths(root, "--stage", "-v"):
        description, _, path = line.partition("\t")
        tag, mode, name, _ = description.split()
        if tag == "H" and mode.startswith(_REGULAR_FILE):
            blobs[path] = _Blob(name, is_executable=mode.endswith("755"))
    return blobs


def _git_paths(root: str, *options: str) -> set[str]:
    listing = run_git(root, "ls-files", "-z", *options) or ""
    return {line for line in listing.split("\0") if line}
