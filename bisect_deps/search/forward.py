"""The way forward: a newer release of the consumer, which works with the culprit as BAD has it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from bisect_deps.model.observations import Stage
from bisect_deps.model.packages import Change, Mix, Package, Release
from bisect_deps.model.readings import Verdict
from bisect_deps.model.releases import newer_than
from bisect_deps.search.answers import Cause, Setback
from bisect_deps.search.catalogue import Catalogue
from bisect_deps.search.fitting import fit
from bisect_deps.search.sources import Sources
from bisect_deps.search.tester import Tester

TRIES = 3  # releases to fetch, in search of one that accepts the culprit


@dataclass(frozen=True)
class WayForward:
    moves: tuple[Change, ...] = ()  # those that were seen to pass, the consumer's own first
    setback: Setback | None = None  # only where there are no moves


def find_way_forward(
    tester: Tester, catalogue: Catalogue, sources: Sources, cause: Cause, background: Mix
) -> WayForward:
    """Look for the oldest release of the consumer that passes.

    The background is BAD with the other causes remedied. Unless the user asks for the way forward, this costs one run
    if the consumer's files show a release that has adapted, and none if they do not.
    """
    problem = catalogue.problem
    if problem.quick or cause.key.builds or background.get(cause.key) != problem.sides.bad.get(cause.key):
        return WayForward()
    failing = cause.edge.failing
    if tester.known(background, cause.signature) is Verdict.FAIL:
        failing = background  # its traceback goes through BAD's own release of the consumer
    consumer = background.named(problem.needed_by or _blamed_consumer(sources, cause, failing))
    if not consumer or consumer.name in problem.held or consumer.key == cause.key:
        return WayForward()
    newer = newer_than(catalogue.suggestible(consumer), consumer)[::-1]
    upgrades = _Upgrades(tester, catalogue, sources, cause, background, [release.package for release in newer])

    guess = None
    wheels = [release.package for release in newer if _is_wheel(release)]
    if wheels:
        adapted = sources.evidence.first_adapted_looking(failing, cause.signature, cause.change, [consumer, *wheels])
        if adapted is not None:
            guess = upgrades.first_that_fits(range(upgrades.releases.index(wheels[adapted - 1]), len(newer)))
    if guess is not None and upgrades.passes(guess):
        return WayForward(upgrades.moves_to(guess))
    if problem.asks_for_forward and (moves := _by_runs(upgrades, failed=guess)):
        return WayForward(moves)
    if guess is None:
        return WayForward()
    return WayForward(setback=upgrades.setback_at(guess))


def _blamed_consumer(sources: Sources, cause: Cause, failing: Mix) -> str:
    consumer = sources.evidence.consumer(failing, cause.signature, cause.names)
    return consumer.package if consumer else ""


def _is_wheel(release: Release) -> bool:
    """Whether a look at the release's files takes no build, as far as the index says."""
    return release.url is None or ".whl" in release.url


@dataclass(frozen=True)
class _Upgrades:
    """The consumer's newer releases by position, oldest first, each in a mix that keeps the culprit."""

    tester: Tester
    catalogue: Catalogue
    sources: Sources
    cause: Cause
    background: Mix
    releases: Sequence[Package]

    def mix_at(self, position: int) -> Mix | None:
        release = self.releases[position]
        kept = {key: self.background.get(key) for key in (self.cause.key, *self.cause.partners) if key != release.key}
        return fit(self.catalogue, self.background, {release.key: release, **kept})

    def first_that_fits(self, positions: Iterable[int]) -> int | None:
        for position in list(positions)[:TRIES]:
            if self.mix_at(position):
                return position
        return None

    def passes(self, position: int) -> bool:
        mix = self.mix_at(position)
        if not mix:
            return False
        self.sources.listener.progress(0, 1)
        return self.tester.verdict(mix) is Verdict.PASS

    def setback_at(self, position: int) -> Setback | None:
        """Return the other failure of a release that has run, if the cause's own is gone."""
        mix = self.mix_at(position)
        assert mix
        reading = self.tester.judge.verdict(mix)
        if not reading or not reading.signature or reading.signature.stage is not Stage.CANARY:
            return None
        if self.tester.known(mix, self.cause.signature) not in (Verdict.OTHER_FAILURE, Verdict.PASS):
            return None
        return Setback(self.releases[position], mix, reading.signature)

    def moves_to(self, position: int) -> tuple[Change, ...]:
        mix = self.mix_at(position)
        assert mix
        consumer = self.releases[position].key
        return tuple(sorted(mix.changes_to(self.background), key=lambda move: move.key != consumer))


def _by_runs(upgrades: _Upgrades, failed: int | None) -> tuple[Change, ...]:
    """Try the newest release that fits, and if it passes, halve down to the oldest that does."""
    low = -1 if failed is None else failed
    high = _newest_that_fits(upgrades, low)
    if high is None or not upgrades.passes(high):
        return ()
    while high - low > 1:
        middle = (low + high) // 2
        if upgrades.passes(middle):
            high = middle
        else:
            low = middle
    return upgrades.moves_to(high)


def _newest_that_fits(upgrades: _Upgrades, low: int) -> int | None:
    """Return the last position after `low` that fits. The newest releases often need more than BAD has."""
    high = len(upgrades.releases)
    if (newest := upgrades.first_that_fits(range(high - 1, low, -1))) is not None:
        return newest
    found = None
    while high - low > 1:
        middle = (low + high) // 2
        if upgrades.mix_at(middle):
            found = low = middle
        else:
            high = middle
    return found
