"""Resolves a script's installs one after another, each on top of what the earlier ones left."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from bisect_deps.index.releases import Releases
from bisect_deps.index.resolving import InstallScript, Step, Unresolvable, Wanted
from bisect_deps.installs.litter import trees_left_clean
from bisect_deps.model.packages import Package
from bisect_deps.snapshots.document import Document
from bisect_deps.snapshots.target import Target

ScriptReader = Callable[[Document, Target], InstallScript | None]  # None for a file that is no script
Packages = Mapping[str, Package]  # by name


def with_scripts(wanted: Wanted, scripts: Sequence[InstallScript]) -> Wanted:
    """Put the scripts' steps before what is wanted. If they agree on their indexes, a release is sought there too."""
    steps = tuple(step for script in scripts for step in script.steps)
    indexes = {step.wanted.indexes for step in steps if not step.removes}
    if len(indexes) == 1 and not wanted.files:
        return replace(wanted, steps=steps, indexes=indexes.pop())
    return replace(wanted, steps=steps)


@dataclass(frozen=True)
class Replayer:
    resolve_one: Callable[[Wanted], Sequence[Package]]
    releases: Releases

    def installed_by(self, wanted: Wanted) -> tuple[Package, ...]:
        """Return what is installed after the steps, and then after the rest of what is wanted."""
        rest = replace(wanted, steps=())
        if not wanted.steps:
            return tuple(self.resolve_one(rest))
        installed: Packages = {}
        for step in wanted.steps:
            prerelease = step.wanted.prerelease or wanted.prerelease
            try:
                with trees_left_clean(list(step.folders)):
                    installed = self._after(
                        replace(step, wanted=replace(step.wanted, prerelease=prerelease)), installed
                    )
            except Unresolvable as error:
                raise Unresolvable(f"{step.place}: {error}") from None
        return tuple(self._after(Step("", rest), installed).values())

    def _after(self, step: Step, installed: Packages) -> Packages:
        wanted = step.wanted
        if not wanted.lines and not wanted.files and not wanted.groups:
            return {name: package for name, package in installed.items() if name not in step.removes}
        staying = self._staying(step, installed)
        resolved = self._resolve_beside(wanted, staying)
        # An installer leaves a release alone that is already there, wherever it came from.
        new = {name: package for name, package in resolved.items() if not _is_same(package, staying.get(name))}
        if step.removes_the_rest:
            installed = {name: package for name, package in installed.items() if name in resolved}
        return {**installed, **new}

    def _staying(self, step: Step, installed: Packages) -> Packages:
        """Return the installed packages that the step replaces only if they do not fit."""
        if step.upgrades_all or not installed:
            return {}
        upgraded = set(step.upgrades)
        if step.upgrades_named:
            with suppress(Unresolvable):  # it may name a package that only an earlier step could find
                upgraded.update(self._resolve(replace(step.wanted, no_deps=True)))
        return {name: package for name, package in installed.items() if name not in upgraded}

    def _resolve_beside(self, wanted: Wanted, staying: Packages) -> Packages:
        """Resolve as an installer does that sees these packages. The step's own indexes may lack some of them."""
        wanted = replace(wanted, preferred=tuple(package for package in staying.values() if package.version))
        foreign = [package for package in staying.values() if package.url or package.indexes != wanted.indexes]
        try:
            resolved = self._resolve(wanted)
        except Unresolvable:
            if not foreign:
                raise
            return self._resolve_with(wanted, foreign)
        # Keep each one that fits without holding back anything new.
        newcomers = [each.requirement for name, each in resolved.items() if name not in staying and not each.url]
        wanted = replace(wanted, constraints=(*wanted.constraints, *newcomers))
        kept: list[Package] = []
        for package in foreign:
            chosen = resolved.get(package.name)
            if chosen and not chosen.url and not _is_same(chosen, package):
                with suppress(Unresolvable):
                    resolved = self._resolve_with(wanted, [*kept, package])
                    kept.append(package)
        return resolved

    def _resolve_with(self, wanted: Wanted, kept: Sequence[Package]) -> Packages:
        """Resolve with these very packages, each given by its URL."""
        constraints = [f"{package.name} @ {url}" for package in kept if (url := self._url_of(package))]
        indexes = tuple(dict.fromkeys(package.indexes for package in kept))
        resolved = self._resolve(replace(wanted, constraints=(*wanted.constraints, *constraints), logins_of=indexes))
        return {**resolved, **{package.name: package for package in kept if package.name in resolved}}

    def _url_of(self, package: Package) -> str | None:
        if package.url:
            return package.url
        file = self.releases.preferred_file(self.releases.files_of(package))
        return file.url if file else None

    def _resolve(self, wanted: Wanted) -> Packages:
        return {package.name: package for package in self.resolve_one(wanted)}


def _is_same(package: Package, installed: Package | None) -> bool:
    if installed is None:
        return False
    if package.url:
        return package.url == installed.url
    return package.parsed_version == installed.parsed_version
