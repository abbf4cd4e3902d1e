"""Makes a script of the canary and the packages that it needs, where that stands alone."""

from __future__ import annotations

import sys
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from bisect_deps.commands.parts.invocation import Invocation
from bisect_deps.commands.parts.release_pages import release_page
from bisect_deps.commands.parts.trials import Groundwork
from bisect_deps.evidence.lone_scripts import LoneScript, lone_script
from bisect_deps.model.observations import Stage
from bisect_deps.model.packages import Indexes, Key, Mix, Need, Package
from bisect_deps.redaction import without_login
from bisect_deps.report.reproducer import Reproducer
from bisect_deps.search.boundaries import Boundary
from bisect_deps.trials.run_evidence import RunEvidence


@dataclass(frozen=True)
class Reproducing:
    invocation: Invocation
    groundwork: Groundwork
    evidence: RunEvidence

    def script_for(self, boundary: Boundary) -> str | None:
        script = self._lone_canary(boundary)
        names = self._needed(script, boundary) if script else None
        if not script or not names:
            return None
        passing, failing = boundary.edge.passing, boundary.edge.failing
        if not self._can_be_pinned(names, passing) or not self._can_be_pinned(names, failing):
            return None
        packages = [package for package in failing.installed if package.name in names]
        indexes = {self._index_of(package) for package in packages}
        if len(indexes) > 1:  # one of them is private, and cannot be a mirror
            return None
        text = Reproducer(
            source=script.source,
            python=self.groundwork.host.interpreter.markers["python_version"],
            packages=packages,
            changes=[boundary.change, *boundary.companions],
            is_for_pytest=script.is_for_pytest,
            is_from_default_index=indexes == {self.invocation.uv.default_index.rstrip("/")},
        ).script()
        if not text or self.invocation.redactor(text) != text:  # with a secret masked, it would do something else
            return None
        return text

    def _lone_canary(self, boundary: Boundary) -> LoneScript | None:
        """Return the canary's code, if that alone shows the failure."""
        options = self.invocation.options
        if not options.canary or options.setup or options.remote:
            return None
        if any(change.key.builds for change in boundary.edge.changes):
            return None
        seen = self.evidence.failed_run(boundary.edge.failing, boundary.signature).observation
        if not seen or seen.stage is not Stage.CANARY or seen.exit_code == 0:  # as when it fails by a metric
            return None
        return lone_script(options.canary, Path(self.groundwork.check.directory))

    def _needed(self, script: LoneScript, boundary: Boundary) -> set[str] | None:
        """Return the packages that it imports or loaded, with their requirements. None if an import is no package's."""
        mixes = boundary.edge.passing, boundary.edge.failing
        names = {change.key.name for change in boundary.edge.changes}
        for module in script.imports:
            owners = self._owners(module, mixes)
            if not owners and module.partition(".")[0] not in sys.stdlib_module_names:
                return None
            names |= owners
        for mix in mixes:
            if (seen := self.evidence.log.last(mix)) and seen.loaded:
                names.update(seen.loaded)
        while True:
            required = {need.name for mix in mixes for need in self._needs(names, mix)}
            if required <= names:
                return names
            names |= required

    def _owners(self, module: str, mixes: Iterable[Mix]) -> set[str]:
        """Return the packages that have this module, or in a namespace, a part of it."""
        owners = set()
        for mix in mixes:
            for name, contents in self.evidence.planner.contents(mix).items():
                if any(_is_within(module, top) or _is_within(top, module) for top in contents.top_modules):
                    owners.add(name)
        return owners

    def _needs(self, names: Collection[str], mix: Mix) -> list[Need]:
        needs = []
        for name, contents in self.evidence.planner.contents(mix).items():
            if name in names and (package := mix.named(name)):
                needs += self.evidence.requirements.needs(package, contents)
        return needs

    def _can_be_pinned(self, names: Collection[str], mix: Mix) -> bool:
        """Whether a resolver would install just these releases of the mix, given their names and versions."""
        if not all(need.is_met_by(mix.get(need.key)) for need in self._needs(names, mix)):
            return False
        packages = [mix.get(Key(name)) for name in names]
        return all(self._is_on_main_index(package) for package in packages if package)

    def _is_on_main_index(self, package: Package) -> bool:
        version = package.parsed_version
        if package.url or package.must_be_built or not version or version.local:
            return False
        releases = self.groundwork.resolver.releases
        indexes = releases.uv.access.indexes_for(package.indexes, package.name)
        if indexes.no_index or indexes.extra_index_urls or indexes.find_links:  # these may outrank the main one
            return release_page(package, releases) is not None
        if indexes.last_resorts:
            main_alone = Indexes(indexes.index_url or releases.uv.default_index, exclusive=True)
            return bool(releases.files_of(replace(package, indexes=main_alone)))
        return True

    def _index_of(self, package: Package) -> str:
        uv = self.invocation.uv
        index = uv.access.indexes_for(package.indexes, package.name).index_url or uv.default_index
        return without_login(index).rstrip("/")


def _is_within(module: str, package: str) -> bool:
    return f"{module}.".startswith(f"{package}.")
