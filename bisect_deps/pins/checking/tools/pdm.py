"""pdm.lock, written by the user's PDM."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import tomlkit

from bisect_deps.index.logins import find_login
from bisect_deps.model.packages import Indexes, Package, normalise
from bisect_deps.pins.checking.project import Project
from bisect_deps.pins.checking.tools.interface import ABSOLUTE_PATH, OTHER_INDEX, Locker, Relocked, as_url, hosts_in
from bisect_deps.pins.checking.tools.lock_text import without_packages
from bisect_deps.pins.requirement_text import parse_requirement
from bisect_deps.textfile import parse_toml, read_text


@dataclass(frozen=True)
class PdmLock(Locker):
    name = "pdm"

    project: Project

    @cached_property
    def program(self) -> str | None:
        return self.workshop.find("pdm", self.project.folder)

    @property
    def obstacle(self) -> str | None:
        if not self.program:
            return "PDM is not installed"
        return None

    def relock(self, upgrade: Collection[str]) -> Relocked:
        assert self.program
        old = self.read_copy()
        if old:
            kept = without_packages(old, lambda package: package.name in upgrade or self._is_overridden(package))
            self.copy.write_text(kept, encoding="utf-8")
        command = [self.program, "lock", "--update-reuse", "--skip=:all"]  # the project's hooks may do anything
        with self.workshop.scratch.overlaid({self.project.folder / "pdm.toml": self._configuration().encode()}):
            self.workshop.run(command, self.project.folder, self._variables())

        new = self.read_copy()
        if self.workshop.scratch.is_redirected(self.project.pyproject):
            return Relocked(new, unfit=ABSOLUTE_PATH)
        if old and hosts_in(old) - hosts_in(new) and hosts_in(new) - hosts_in(old):  # a lock with static URLs
            return Relocked(new, unfit=OTHER_INDEX)
        if "exclude-newer" in self.project.settings("pdm").get("resolution", {}):
            return Relocked(new, note="with `exclude-newer`, PDM chooses every package in pdm.lock afresh")
        return Relocked(new)

    def _is_overridden(self, package: Package) -> bool:
        """Whether an override rules out a locked release, which PDM would reuse all the same."""
        for line in self.project.pdm_overrides:
            override = parse_requirement(line)
            if override and normalise(override.name) == package.name:
                return not override.specifier.contains(package.version, prereleases=True)
        return False

    def _variables(self) -> dict[str, str]:
        workshop = self.workshop
        variables = {"PDM_PYTHON": workshop.python.executable, "PDM_CHECK_UPDATE": "false", "PDM_NON_INTERACTIVE": "1"}
        known = workshop.uv.access.plain_indexes_for(Indexes())
        if known.no_index:
            variables["PDM_PYPI_URL"] = (workshop.scratch.root / "no-index").as_uri()
        elif known.index_url and (workshop.uv.access.asked.index_url or "PDM_PYPI_URL" not in workshop.environ):
            variables["PDM_PYPI_URL"] = known.index_url
        return variables

    def _configuration(self) -> str:
        """Return the project's pdm.toml with our indexes and logins. Unlike pyproject.toml, it is not in the lock."""
        access = self.workshop.uv.access
        path = self.project.folder / "pdm.toml"
        configuration = {}
        if path.is_file():
            configuration = parse_toml(read_text(path), str(path))
        sources = configuration.setdefault("pypi", {})
        known = access.indexes_for(Indexes())
        for number, url in enumerate(known.extra_index_urls[: len(access.asked.extra_index_urls)]):
            sources[f"bisect-deps-index-{number}"] = {"url": url}
        for number, link in enumerate(access.asked.find_links):
            sources[f"bisect-deps-links-{number}"] = {"url": as_url(link), "type": "find_links"}
        for source in self.project.settings("pdm").get("source", []):
            url = access.indexes_for(Indexes(source.get("url"), exclusive=True)).index_url or ""
            login = find_login(url, self.workshop.environ)
            if not login or "${" in url:
                continue
            if source["name"] == "pypi":
                sources.update(username=login.user, password=login.password)
            else:
                sources.setdefault(source["name"], {"username": login.user, "password": login.password})
        return tomlkit.dumps(configuration)
