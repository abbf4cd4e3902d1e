"""Gathers the values that `evidence/` reads: observations, listings, requirements and the canary's source."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from bisect_deps.engine.needs import Needs
from bisect_deps.engine.runner import Runner
from bisect_deps.evidence.clues import find_clues
from bisect_deps.evidence.consumers import find_consumer
from bisect_deps.evidence.listings import Listing
from bisect_deps.evidence.locating import locate
from bisect_deps.evidence.runs import FailedRun, Run
from bisect_deps.evidence.suspects import Evidence
from bisect_deps.installs.contents import Contents
from bisect_deps.model.clues import Clue
from bisect_deps.model.packages import Change, Mix, Package
from bisect_deps.model.results import Consumer
from bisect_deps.trials.journal.fingerprint import named_paths

_MOST_CHARACTERS_OF_A_SCRIPT = 200_000


class Scene:
    """One failing run, beside the run of GOOD."""

    def __init__(self, runner: Runner, needs: Needs, failing: Mix) -> None:
        installed = runner.plans.contents(failing)

        def requirements_of(name: str) -> list[str]:
            return [need.name for need in needs.of(failing.by_key[name], installed[name])]

        self._store = runner.bench.store
        self._evidence = Evidence(
            failed=FailedRun(runner.last(failing, failing=True), _listings(installed), runner.bench.interpreter.stdlib),
            good=Run(runner.last(runner.good), _listings(runner.plans.contents(runner.good))),
            canary_source=_canary_source(runner.check.command),
            requirements_of=requirements_of,
        )

    def clues(self, changes: Sequence[Change]) -> dict[str, set[Clue]]:
        """Return the clues about each change, by its key."""
        return {change.key: find_clues(change, self._evidence) for change in changes}

    def locate(self, packages: Sequence[Package]) -> int | None:
        """Return the position of the first release whose files look bad."""
        return locate(self._evidence.failed.terms, len(packages), lambda position: self._fetch(packages[position]))

    def consumer(self, culprits: Collection[str]) -> Consumer | None:
        """Return the package that relied on the culprits' old behaviour."""
        return find_consumer(self._evidence.failed, culprits)

    def _fetch(self, package: Package) -> Listing | None:
        fetched = self._store.fetch([package]).get(package)
        if isinstance(fetched, Contents):
            return _ListingOnDisk(fetched)
        return None


@dataclass(frozen=True)
class _ListingOnDisk:
    """Equal for the same contents, so that scenes share what has been counted in them."""

    contents: Contents

    @property
    def version(self) -> str:
        return self.contents.version

    @property
    def files(self) -> Collection[str]:
        return self.contents.files

    @property
    def modules(self) -> Mapping[str, str]:
        return self.contents.modules

    @property
    def top_modules(self) -> Collection[str]:
        return self.contents.top_modules

    def read(self, path: str, limit: int) -> bytes | None:
        try:
            with Path(self.contents.site, path).open("rb") as stream:
                return stream.read(limit)
        except OSError:
            return None


def _listings(installed: Mapping[str, Contents]) -> dict[str, Listing]:
    return {name: _ListingOnDisk(contents) for name, contents in installed.items()}


def _canary_source(command: str) -> str:
    """Return the command, followed by the scripts that it names."""
    texts = [command]
    for path in named_paths(command):
        if path.endswith((".py", ".sh")):
            with suppress(OSError), open(path, errors="replace") as stream:
                texts.append(stream.read(_MOST_CHARACTERS_OF_A_SCRIPT))
    return "\n".join(texts)
