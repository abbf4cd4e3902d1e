"""Adds to a culprit what its own project says of the release, and what its authors would need. That takes no run."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace

from bisect_deps.commands.parts.invocation import Invocation
from bisect_deps.commands.parts.release_texts import ReleaseTexts
from bisect_deps.commands.parts.reproducing import Reproducing
from bisect_deps.commands.parts.trials import Groundwork
from bisect_deps.evidence.changelogs.matching import Failure
from bisect_deps.installs.contents import Contents
from bisect_deps.model.errors import BisectError
from bisect_deps.model.packages import Change
from bisect_deps.model.results import Culprit
from bisect_deps.search.boundaries import Boundary
from bisect_deps.trials.run_evidence import RunEvidence


@dataclass(frozen=True)
class Upstream:
    invocation: Invocation
    groundwork: Groundwork
    evidence: RunEvidence

    def added_to(self, culprit: Culprit, boundary: Boundary) -> Culprit:
        """Fill in the changelog's entry, the link to the comparison and the reproducer, as far as there are any."""
        if not _is_between_releases(boundary.change):
            return culprit
        # An index that has gone down by now must not cost the answer.
        with suppress(BisectError, OSError):
            culprit = self._with_texts(culprit, boundary)
        with suppress(BisectError, OSError):
            reproducing = Reproducing(self.invocation, self.groundwork, self.evidence)
            culprit = replace(culprit, reproducer=reproducing.script_for(boundary))
        return culprit

    def _with_texts(self, culprit: Culprit, boundary: Boundary) -> Culprit:
        texts = self._texts_of_newer(boundary.change)
        if not texts:
            return culprit
        self.invocation.announcer.working(f"reading the changelog of {culprit.package}")
        if comparison := texts.comparison():
            culprit = replace(culprit, links={**culprit.links, "compare": comparison})
        if texts.package != boundary.change.bad:  # a downgrade lost what the newer release tells of
            return culprit
        failed = self.evidence.failed_run(boundary.edge.failing, boundary.signature)
        own_names = [culprit.package, *texts.contents.top_modules]
        failure = Failure(failed.terms, failed.message, culprit.what_changed, own_names)
        return replace(culprit, changelog=texts.changelog_entry(failure))

    def _texts_of_newer(self, change: Change) -> ReleaseTexts | None:
        by_version = {side.parsed_version: side for side in (change.good, change.bad) if side and side.parsed_version}
        older, newer = sorted(by_version)
        package = replace(by_version[newer], builds=None)  # the store fetches no build tool as such
        contents = self.groundwork.store.fetch([package]).get(package)
        if not isinstance(contents, Contents):
            return None
        return ReleaseTexts(by_version[newer], contents, older, newer, self.groundwork.resolver.releases)


def _is_between_releases(change: Change) -> bool:
    """Whether both ends are releases on an index, and not two builds of one."""
    if not change.good or not change.bad or change.good.url or change.bad.url:
        return False
    old, new = change.good.parsed_version, change.bad.parsed_version
    return bool(old and new and old != new and old.public != new.public)
