"""Points the options at a copy of a revision, so that its own requirements are resolved in place of today's."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from bisect_deps.git import ask_git
from bisect_deps.model.errors import BisectError
from bisect_deps.model.options import Options, names_in
from bisect_deps.model.packages import Package
from bisect_deps.model.revisions import Revision
from bisect_deps.sides.finding.locks import project_folder
from bisect_deps.sides.finding.own_requirements import own_requirements
from bisect_deps.sides.finding.parts import Kind, groups_and_extras
from bisect_deps.sides.projects import is_project_file, project_in
from bisect_deps.sides.revisions import copy_tree
from bisect_deps.snapshots.projects import is_project

# As in `-e .[test]` or `../common`.
_RELATIVE_FOLDER = re.compile(r"^((?:-e|--editable)[= \t]+)?(\.\.?(?:/[^\s\[;]*)?)(?=[\s\[;]|$)", re.MULTILINE)


@dataclass(frozen=True)
class OldTree:
    revision: Revision
    copy: Path

    def folder_for(self, options: Options) -> Path:
        """Return the project's folder in the copy."""
        return self._in_copy(project_folder(options))

    def options_like(self, options: Options) -> Options:
        """Return the options with the revision's files, and with the groups and extras that it has."""
        files = tuple(map(self._file_then, options.requirements))
        old = replace(options, requirements=files, project=None)
        folder = self.folder_for(options)
        if options.project and is_project(folder):
            old = replace(old, project=str(folder))
        project = project_in(next((Path(file).parent for file in files if is_project_file(file)), folder))
        if options.package or options.all_packages:
            return old
        known = {(part.kind, part.name) for part in groups_and_extras(project)} if project else set()
        groups = [name for name in names_in(*options.group) if (Kind.GROUP, name) in known]
        extras = names_in(*options.extra)
        if not project or project.lists_its_extras or any(kind is Kind.EXTRA for kind, _ in known):
            extras = [name for name in extras if (Kind.EXTRA, name) in known]
        if not files and len(groups + extras) < len(names_in(*options.group, *options.extra)):
            # The test dependencies have moved since, as from an extra to a group.
            then = own_requirements(folder, replace(old, group=(), extra=()))
            groups += then.named(Kind.GROUP)
            extras += then.named(Kind.EXTRA)
        return replace(old, group=tuple(groups), extra=tuple(extras))

    def in_checkout(self, package: Package) -> Package:
        """Take a package that lies in the copy from the user's checkout, since trials run today's code."""
        if package.is_local and package.path.is_relative_to(self.copy):
            return replace(package, url=(self.revision.root / package.path.relative_to(self.copy)).as_uri())
        return package

    def _in_copy(self, path: Path) -> Path:
        if not path.is_relative_to(self.revision.root):
            return path
        return self.copy / path.relative_to(self.revision.root)

    def _file_then(self, file: str) -> str:
        old = self._in_copy(Path(os.path.abspath(file)))
        if is_project_file(file) and (project := project_in(old.parent)):
            return str(project.file)  # it may have been setup.py then
        if old.is_file():
            return str(old)
        if ask_git("ls-files", "--", file):
            raise BisectError(
                f"{self.revision.name} has no {file}; leave -r out to use that revision's own lock or requirements"
            )
        return file  # it belongs to no revision

    def anchor_relative_folders(self) -> None:
        """Make `-e .` in the copy's requirements files mean the copy. uv counts it from our current folder."""
        here = self._in_copy(Path.cwd())

        def anchored(line: re.Match[str]) -> str:
            return (line[1] or "") + Path(os.path.abspath(here / line[2])).as_uri()

        for file in *self.copy.rglob("*.txt"), *self.copy.rglob("*.in"):
            is_requirements = "req" in str(file.relative_to(self.copy))
            if is_requirements and file.is_file() and not file.is_symlink():  # a link may lead out of the copy
                text = file.read_text("latin-1")  # which keeps every byte
                file.write_text(_RELATIVE_FOLDER.sub(anchored, text), "latin-1")


@contextmanager
def old_tree(revision: Revision) -> Iterator[OldTree]:
    with tempfile.TemporaryDirectory(prefix="bisect-deps-") as scratch:
        tree = OldTree(revision, Path(scratch).resolve() / revision.root.name)  # its name may be the project's
        copy_tree(revision, tree.copy)
        tree.anchor_relative_folders()
        yield tree
