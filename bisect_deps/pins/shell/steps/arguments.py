"""Makes a step of one install's options and targets."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from bisect_deps.index.resolving import Step, Wanted
from bisect_deps.model.binaries import Binaries
from bisect_deps.model.packages import Indexes, normalise
from bisect_deps.pins.shell.contents import Contents
from bisect_deps.pins.shell.installs import Install
from bisect_deps.pins.shell.locating import Locator
from bisect_deps.pins.shell.steps.remarks import Remarks
from bisect_deps.pins.shell.targets import is_url, requirement_of, requirement_text, split_extras
from bisect_deps.pins.shell.variables import UNKNOWN, Argument
from bisect_deps.snapshots.opening import open_document
from bisect_deps.snapshots.projects import PROJECT_FILES
from bisect_deps.snapshots.requirements import allows_prereleases, indexes_of, together
from bisect_deps.snapshots.target import Target

_INDEX_OPTIONS = ("--index-url", "--extra-index-url", "--find-links")
# These change which releases are installed, and a step cannot say so.
_NOT_APPLIED = re.compile(
    r"--(overrides?|excludes?|build-constraints?|torch-backend|resolution|exclude-newer.*|uploaded-prior-to|platform"
    r"|python-(version|platform)|abi|implementation|directory|project|config-file|no-sources)"
)
_OWN_BUILD = re.compile(r"(?P<project>.*/)?dist/[^/]*\*[^/]*")  # as in dist/*.whl
_NEED_THEIR_VALUE = ("--extra", "--group", "--prerelease", "--no-binary", "--only-binary")
_IGNORE_WHAT_IS_INSTALLED = ("--force-reinstall", "--reinstall", "--ignore-installed")


@dataclass(frozen=True)
class StepMaker:
    install: Install
    locator: Locator
    target: Target
    remarks: Remarks

    def step(self) -> Step | None:
        """Return the step, or None if nothing of it is known."""
        install = self.install
        place = self.remarks.place(install.joint.start)
        if not install.targets and not install.has("--requirement") and not install.has("--group"):
            self._remark("left out, since the command does not say which packages it takes")
            return None
        if install.verb == "uninstall":
            return Step(place, removes=self._removed())
        for value in [value for option in _INDEX_OPTIONS for value in install.values(option)]:
            if not value.is_known:  # another index could have a stranger's package of the same name
                self._remark(f"left out, since the index {value.word.spelling} is only known when the script runs")
                return None
        wanted = self._wanted()
        if not wanted.lines and not wanted.files and not wanted.groups:
            return None
        self._remark_on_options()
        upgrades = install.has("--upgrade")
        is_eager = install.is_uv or "eager" in self._texts("--upgrade-strategy")
        named = [*install.values("--upgrade-package"), *install.values("--reinstall-package")]
        return Step(
            place,
            wanted,
            folders=tuple(filter(None, map(self._project, install.targets))),
            removes_the_rest=install.verb == "sync" or install.has("--exact"),
            upgrades=_names(named),
            upgrades_named=upgrades,
            upgrades_all=(upgrades and is_eager) or any(map(install.has, _IGNORE_WHAT_IS_INSTALLED)),
        )

    def _wanted(self) -> Wanted:
        files = self._files("--requirement")
        constraints = self._files("--constraint")
        plain_files = [file for file in (*files, *constraints) if Path(file).name not in PROJECT_FILES]
        documents = [open_document(file) for file in plain_files]
        own = self._indexes()
        named = [indexes_of(document, self.target) for document in documents]
        # An index line in a file outranks pip's command line, and not uv's.
        indexes = together([own, *named] if self.install.is_uv else [*named, own])
        prerelease = next(reversed(self._texts("--prerelease")), None)
        if self.install.has("--pre") or any(allows_prereleases(document, self.target) for document in documents):
            prerelease = "allow"
        return Wanted(
            files=files,
            lines=self._lines(),
            constraint_files=constraints,
            extras=self._texts("--extra"),
            all_extras=self.install.has("--all-extras"),
            groups=self._groups(),
            indexes=replace(indexes, merged=own.merged),
            prerelease=prerelease,
            no_deps=self.install.has("--no-deps") or self.install.verb == "sync",
        )

    def _lines(self) -> tuple[str, ...]:
        lines: dict[str, str] = {}
        for target in self.install.targets:
            line = self._line(target)
            if not line:
                continue
            requirement = requirement_of(target)
            if requirement and not target.is_certain:
                if lines.setdefault(requirement.name, line) != line:
                    self._remark(f"{requirement.name} can have several versions here, so the first is taken")
            else:
                lines[line] = line
        return tuple(lines.values())

    def _line(self, target: Argument) -> str | None:
        spelling = target.word.spelling
        location, extras = split_extras(target.text)
        if (folder := self._project(target)) and UNKNOWN not in extras:
            if _OWN_BUILD.fullmatch(location):
                self._remark(f"{spelling} is taken to be a build of the project")
            editable = "-e " if target in self.install.values("--editable") else ""
            return f"{editable}{folder.as_uri()}{extras}"
        if target.is_known and (is_url(target.text) or requirement_text(target) == target.text):
            return target.text
        path = self._locate(location)
        if path and path.name == posixpath.basename(location) and path.is_file() and UNKNOWN not in extras:
            return f"{path.absolute()}{extras}"
        if target.is_known:
            self._remark(f"{spelling} is left out, since it is no requirement, and no project or file that is here")
        elif (name := requirement_text(target)) and not re.search(r"/|\.whl", target.text):
            self._remark(f"the version in {spelling} is only known when the script runs, so any {name} is taken")
            return name
        else:
            self._remark(f"{spelling} is left out, since it is only known when the script runs")
        return None

    def _files(self, option: str) -> tuple[str, ...]:
        files = []
        for value in self.install.values(option):
            path = self._locate(value.text)
            if path and path.is_file():
                files.append(str(path.absolute()))
            else:
                self._remark(f"{value.word.spelling} is left out, since it is no file that is here")
        return tuple(files)

    def _groups(self) -> tuple[str, ...]:
        groups = []
        for text in self._texts("--group"):
            file, _, name = text.rpartition(":")
            if path := self._locate(file or "pyproject.toml"):
                groups.append(f"{path.absolute()}:{name}")
            else:
                self._remark(f"the group {name} is left out, since its pyproject.toml is not here")
        return tuple(groups)

    def _project(self, target: Argument) -> Path | None:
        """Return the local project that a target stands for. An image may have been given its files one by one."""
        location = split_extras(target.text)[0]
        if built := _OWN_BUILD.fullmatch(location):
            location = built["project"] or "."
        elif requirement_of(target) and target not in self.install.values("--editable"):
            return None
        for name in PROJECT_FILES:
            path = self._locate(posixpath.join(location, name))
            if path and path.name == name:
                return path.absolute().parent
        return None

    def _indexes(self) -> Indexes:
        links = []
        for link in self._texts("--find-links"):
            if is_url(link):
                links.append(link)
            elif path := self._locate(link):
                links.append(str(path.absolute()))
            else:
                self._remark(f"--find-links {link} is left out, since it is not here")
        binaries = Binaries()
        for option in self.install.options:
            if option.value and option.name == "--no-binary":
                binaries = binaries.with_no_binary(option.value.text)
            elif option.value and option.name == "--only-binary":
                binaries = binaries.with_only_binary(option.value.text)
        return Indexes(
            index_url=next(reversed(self._texts("--index-url")), None),
            extra_index_urls=self._texts("--extra-index-url"),
            find_links=tuple(links),
            no_index=self.install.has("--no-index"),
            binaries=binaries,
            merged=not self.install.is_uv or "unsafe-best-match" in self._texts("--index-strategy"),
        )

    def _removed(self) -> frozenset[str]:
        for target in self.install.targets:
            if not requirement_of(target):
                self._remark(f"{target.word.spelling} is not removed, since it is only known when the script runs")
        contents = Contents()
        for file in self._files("--requirement"):
            contents.read_requirements(Path(file))
        return _names(self.install.targets) | contents.names

    def _remark_on_options(self) -> None:
        for option in self.install.options:
            is_unknown = option.value and not option.value.is_known
            if _NOT_APPLIED.fullmatch(option.name) or (is_unknown and option.name in _NEED_THEIR_VALUE):
                self._remark(f"{option.name} is not applied")

    def _texts(self, option: str) -> tuple[str, ...]:
        """Return an option's known values. A variable such as PIP_EXTRA_INDEX_URL holds several, with spaces."""
        return tuple(text for value in self.install.values(option) if value.is_known for text in value.text.split())

    def _locate(self, name: str) -> Path | None:
        return self.locator.locate(name, self.install.command)

    def _remark(self, remark: str) -> None:
        self.remarks.add(self.install.joint.start, remark)


def _names(arguments: Sequence[Argument]) -> frozenset[str]:
    return frozenset(normalise(requirement.name) for requirement in map(requirement_of, arguments) if requirement)
