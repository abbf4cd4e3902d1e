"""Decides where each trial runs: in the user's tree, or in a copy once that has changed."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from bisect_deps.trials.jobs import Check
from bisect_deps.trials.journal.fingerprint import appended_paths, run_git
from bisect_deps.trials.tree.copy import TreeCopy
from bisect_deps.trials.tree.listing import MOST_ENTRIES, TooLarge
from bisect_deps.trials.tree.original import Original
from bisect_deps.trials.workspace import Workspace

MOST_PATHS_NAMED = 10
_OUR_STREAMS = ("/dev/stdout", "/dev/stderr")  # they may be redirected to files in the tree


class TreeWatch:
    """Shared by the workers of one machine, which call `enter` before each trial and `leave` after it."""

    def __init__(self, check: Check, ours: Iterable[str], workspace: Workspace, note: Callable[[str], None]) -> None:
        """`ours` holds the paths that bisect-deps itself writes."""
        self._directory = os.path.realpath(check.directory)
        self._workspace = workspace
        self._note = note
        self._lock = threading.Lock()
        self._has_changed = False
        self._copies: dict[int, TreeCopy] = {}  # by slot
        self._in_the_tree: set[int] = set()  # the slots whose trials are running there
        self._had_company: set[int] = set()  # those of them whose trial overlapped with another
        collecting = appended_paths(f"{check.command}\n{check.setup or ''}")
        self._original = self._take_stock([*ours, str(workspace.short_folder), *collecting, *_OUR_STREAMS])

    def enter(self, slot: int) -> TreeCopy | None:
        """Return the copy that this slot's next trial must run in, or None for the user's tree."""
        with self._lock:
            if not self._original or not self._has_changed:
                self._in_the_tree.add(slot)
                if len(self._in_the_tree) > 1:
                    self._had_company |= self._in_the_tree
                return None
        if slot not in self._copies:
            self._copies[slot] = TreeCopy(self._original, self._workspace.short_folder / f"tree-{slot}")
        self._copies[slot].reset()
        return self._copies[slot]

    def leave(self, slot: int) -> bool:
        """Look for changes, and return whether the trial counts: it does not if another may have spoiled it."""
        with self._lock:
            if slot in self._in_the_tree and not self._has_changed:
                self._look_for_changes()
            spoiled = self._has_changed and slot in self._had_company
            self._in_the_tree.discard(slot)
            self._had_company.discard(slot)
            return not spoiled

    def _take_stock(self, free_to_change: list[str]) -> Original | None:
        """Take stock of the repository, or else of the canary's folder. Return None if neither is fit to copy."""
        if self._directory == "/":  # as in a container without a working directory
            return None
        repository = (run_git(self._directory, "rev-parse", "--show-toplevel") or "").removesuffix("\n")
        for root in dict.fromkeys([repository or self._directory, self._directory]):
            paths = [Path(os.path.realpath(path)) for path in free_to_change]
            shared = {str(path.relative_to(root)) for path in paths if Path(root) in path.parents}
            with suppress(TooLarge):
                return Original(root, shared, self._workspace.subfolder("saved"))
        self._note(f"{self._directory} holds over {MOST_ENTRIES:,} files, so a canary's edits there go unnoticed")
        return None

    def _look_for_changes(self) -> None:
        original = self._original
        if not original:
            return
        try:
            changed = original.changed_paths()
        except TooLarge:
            changed = ["."]
        if not changed:
            return
        self._has_changed = True
        self._note(
            f"{self._named(original, changed)} changed during a trial, so later trials run in a copy of the tree as "
            "it was at the start; your own files are left as they are now"
        )
        if lost := [path for path in changed if path in original.listing.files and not original.can_restore(path)]:
            self._note(f"the copy has {self._named(original, lost)} as changed, since git has no earlier version")

    def _named(self, original: Original, paths: list[str]) -> str:
        """List the paths as the user would type them. Files that were there at the start come first."""
        paths = sorted(paths, key=lambda path: path not in original.listing.files)
        names = [os.path.relpath(os.path.join(original.root, path), self._directory) for path in paths]
        text = ", ".join(names[:MOST_PATHS_NAMED])
        if len(names) > MOST_PATHS_NAMED:
            text += f" and {len(names) - MOST_PATHS_NAMED} more"
        return text
