"""One slot's copy of the user's tree."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass, replace
from enum import Enum
from pathlib import Path
from typing import Any, cast

from bisect_deps.model.observations import Observation
from bisect_deps.trials.environment.syncing import Stamp
from bisect_deps.trials.jobs import Check
from bisect_deps.trials.tree.listing import entries_of
from bisect_deps.trials.tree.original import Original
from bisect_deps.trials.workspace import remove_tree

MOST_BYTES_COPIED = 1 << 30  # beyond it, the largest files are linked
MOST_NEIGHBOURS = 1000  # of one folder above the tree
_CODE_VARIABLES = ("PWD", "PYTHONPATH", "GITHUB_WORKSPACE", "CI_PROJECT_DIR")
_EDITABLE_INSTALLS = ("*.pth", "__editable__*.py", "_editable*.py")  # in site-packages


class TreeCopy:
    """A copy of `/a/b` at `PREFIX/a/b`. The rest of `/a` is linked beside it, so that `../data` still works."""

    def __init__(self, original: Original, prefix: Path) -> None:
        self.prefix = str(prefix)
        self._original = original
        self._root = self.prefix + original.root
        self._placed: dict[str, Stamp] = {}
        self._too_large = _largest_files(original)
        self._root_in_text = re.compile(rf"(?<![\w./~}}-]){re.escape(original.root)}(?![\w.-])")

    def reset(self) -> None:
        """Undo whatever the last trial did here, and copy only what differs."""
        listing = self._original.listing
        os.makedirs(self._root, exist_ok=True)
        self._link_neighbours()
        intact = self._remove_all_but_intact_files()
        for folder in listing.folders:
            os.makedirs(f"{self._root}/{folder}", exist_ok=True)
        for path in listing.shared | self._original.shared_paths | self._too_large:
            with suppress(FileNotFoundError, FileExistsError):  # its folder is not in the copy, or is linked itself
                os.symlink(f"{self._original.root}/{path}", f"{self._root}/{path}")
        for path in listing.files.keys() - intact - self._too_large:
            target = f"{self._root}/{path}"
            self._original.write(path, target)
            if os.path.islink(target):
                self._redirect_link(target)
            with suppress(FileNotFoundError):
                self._placed[path] = Stamp.of(os.lstat(target))

    def redirect(self, text: str) -> str:
        """Make each absolute path into the user's tree lead into the copy."""
        return self._root_in_text.sub(lambda match: self._root, text)

    def redirect_check(self, check: Check) -> Check:
        """Return the check with its commands run in the copy."""
        check = replace(check, directory=self.redirect(check.directory), command=self.redirect(check.command))
        if check.setup:
            return replace(check, setup=self.redirect(check.setup))
        return check

    def redirect_variables(self, environ: Mapping[str, str]) -> dict[str, str]:
        """Return the variables, with those that say where the project's code is leading into the copy."""
        redirected = {name: self.redirect(environ[name]) for name in _CODE_VARIABLES if name in environ}
        return {**environ, **redirected}

    def with_users_paths(self, seen: Observation) -> Observation:
        """Return the observation as if its trial had run in the user's tree."""
        return cast(Observation, _without(self.prefix, seen))

    def redirect_editable_installs(self, site_packages: str) -> None:
        """Have a project that is installed in place imported from the copy."""
        for pattern in _EDITABLE_INSTALLS:
            for file in Path(site_packages).glob(pattern):
                text = os.fsdecode(file.read_bytes())
                if (redirected := self.redirect(text)) != text:
                    file.unlink()  # it may be a link into the base environment
                    file.write_bytes(os.fsencode(redirected))

    def _redirect_link(self, link: str) -> None:
        destination = self.redirect(os.readlink(link))
        os.unlink(link)
        os.symlink(destination, link)

    def _link_neighbours(self) -> None:
        for folder in Path(self._original.root).parents:
            for entry in entries_of(str(folder))[:MOST_NEIGHBOURS]:
                with suppress(FileExistsError):
                    os.symlink(entry.path, self.prefix + entry.path)

    def _remove_all_but_intact_files(self) -> set[str]:
        """Remove all that is not as we placed it, and return the files that are. No link is followed."""
        intact = set()
        prefixes = [""]
        while prefixes:
            prefix = prefixes.pop()
            os.chmod(f"{self._root}/{prefix}", 0o755)
            for entry in entries_of(f"{self._root}/{prefix}"):
                path = prefix + entry.name
                is_folder = entry.is_dir(follow_symlinks=False)
                if is_folder and path in self._original.listing.folders:
                    prefixes.append(f"{path}/")
                elif is_folder:
                    remove_tree(entry.path)
                elif Stamp.of(entry.stat(follow_symlinks=False)) == self._placed.get(path):
                    intact.add(path)
                else:
                    os.unlink(entry.path)
        return intact


def _without(prefix: str, value: Any) -> Any:
    """Return a copy of the value with the prefix taken out of every text in it."""
    if isinstance(value, str) and not isinstance(value, Enum):
        return value.replace(prefix, "")
    if isinstance(value, list | tuple):
        return type(value)(_without(prefix, item) for item in value)
    if isinstance(value, Mapping):
        return {_without(prefix, key): _without(prefix, item) for key, item in value.items()}
    if is_dataclass(value) and not isinstance(value, type):
        return replace(value, **{field.name: _without(prefix, getattr(value, field.name)) for field in fields(value)})
    return value


def _largest_files(original: Original) -> set[str]:
    """Return the files that do not fit into a copy."""
    files = original.listing.files
    total = 0
    largest = set()
    for path in sorted(files, key=lambda path: files[path].size):
        total += files[path].size
        if total > MOST_BYTES_COPIED and original.is_untouched(path):
            largest.add(path)
    return largest
