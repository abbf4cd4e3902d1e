"""Answers the search's questions about packages, from the index and from the releases' own files."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import timedelta

from bisect_deps.index.releases import Releases
from bisect_deps.installs.contents import Broken, Contents, Unavailable
from bisect_deps.installs.metadata import Requirements
from bisect_deps.installs.plans import Planner
from bisect_deps.installs.store import Store
from bisect_deps.installs.suiting import newest_suiting
from bisect_deps.model.events import Listener
from bisect_deps.model.packages import Change, Key, Mix, Need, Package, Release

AFTER_UPLOAD = timedelta(hours=1)


class Library:
    def __init__(
        self,
        store: Store,
        releases: Releases,
        requirements: Requirements,
        planner: Planner,
        bad: Mix,
        listener: Listener,
    ) -> None:
        self._store = store
        self._releases = releases
        self._requirements = requirements
        self._planner = planner
        self._bad = bad
        self._listener = listener

    def releases_of(self, change: Change) -> Sequence[Release]:
        return self._releases.for_change(change)

    def newest_suiting(self, releases: Sequence[Package], settled: Mapping[Key, Package | None]) -> Package | None:
        return newest_suiting(self._releases, releases, self._requirements.extras_of(releases[0].name), settled)

    def requirers(self, side: Mix, name: str) -> list[str]:
        return self._requirements.requirers(side, name)

    def needs_of(self, packages: Sequence[Package]) -> dict[Package, list[Need] | None]:
        """Return each package's needs, with None for one that cannot be fetched.

        A build tool has none, and nor has a release that does not build: its failure is for a trial to show.
        """
        needs: dict[Package, list[Need] | None] = {package: [] for package in packages}
        for package, fetched in self._store.fetch(packages).items():
            if isinstance(fetched, Broken):
                fetched = self._built_in_its_day(package) or fetched
            if isinstance(fetched, Unavailable):
                needs[package] = None
            elif isinstance(fetched, Contents):
                needs[package] = self._requirements.needs(package, fetched)
        return needs

    def _built_in_its_day(self, package: Package) -> Contents | None:
        """Build an old source release with the tools of its day, and have trials use that build."""
        bad_fails_to_build = len(self._store.contents(self._bad)) < len(self._bad.installed)
        if bad_fails_to_build or package in self._bad.packages or package.as_of:
            return None  # today's tools, or those of its instant, are part of the question
        uploads = [file.uploaded for file in self._releases.files_of(package) if file.uploaded]
        stand_in = package
        if uploads:
            stand_in = self._releases.with_file_as_of(package, min(uploads) + AFTER_UPLOAD)
        if not stand_in.is_built:
            return None
        built = self._store.fetch([stand_in])[stand_in]
        if not isinstance(built, Contents):
            return None
        self._listener.note(f"{package.requirement} does not build today, so it was built with the tools of its day")
        self._planner.use_stand_in(package, stand_in)
        return built
