"""Looks up what the report says about a culprit beyond its runs."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from bisect_deps.commands.parts.project_urls import project_urls
from bisect_deps.commands.parts.release_pages import release_page
from bisect_deps.evidence.failures import Frame, failed_tests
from bisect_deps.evidence.names import PACKAGES_FOLDER
from bisect_deps.evidence.runs import FailedRun
from bisect_deps.index.releases import Releases
from bisect_deps.installs.metadata import Requirements
from bisect_deps.installs.store import Store
from bisect_deps.model.events import Listener
from bisect_deps.model.options import Options
from bisect_deps.model.packages import Change, ChangeKind, Key, Mix, Release, normalise
from bisect_deps.model.releases import release_of
from bisect_deps.model.results import Consumer
from bisect_deps.model.sides import Sides
from bisect_deps.report.culprits import Background
from bisect_deps.search.answers import Cause, Setback
from bisect_deps.trials.run_evidence import RunEvidence


@dataclass(frozen=True)
class Backgrounds:
    sides: Sides
    options: Options
    releases: Releases
    store: Store
    requirements: Requirements
    evidence: RunEvidence
    listener: Listener

    def of(self, cause: Cause) -> Background:
        whole = self.sides.change(cause.key)
        releases = self.releases.for_change(whole)
        has_range = whole.kind in (ChangeKind.UPGRADED, ChangeKind.DOWNGRADED) and not whole.either.url
        is_unlisted = has_range and not releases
        if is_unlisted:
            self.listener.note(
                f"no index lists the releases of {cause.key.name}, so those between the sides were not searched"
            )
        stopped_at_package = self.options.quick and bool(cause.untested)
        failed = self.evidence.failed_run(cause.edge.failing, cause.signature)
        consumer = self._consumer(cause)
        return Background(
            releases=releases,
            releases_searched=not is_unlisted and not stopped_at_package,
            published=self._published(cause.change, releases),
            required_by=self.required_by(cause.key),
            consumer=consumer,
            project_urls=project_urls(cause.change.either, self.store),
            page=release_page(cause.change.bad, self.releases) if cause.change.bad else None,
            used_at=self._used_at(cause),
            setback_at=self._setback_at(cause.setback) if cause.setback else None,
            lost_name=next(iter(failed.terms.missing), None),
            consumer_lacks_it=bool(consumer and failed.asks_too_much_of(consumer.package)),
            tests=list(cause.tests) or failed_tests(failed.output),
            metric_pattern=self.options.metric,
        )

    def required_by(self, key: Key) -> list[str]:
        """Return the packages that require this one, or that this tool builds."""
        if key.builds:
            return sorted(tool.builds for tool in self.sides.bad.packages if tool.builds and tool.name == key.name)
        return self.requirements.requirers(self.sides.last_with(key), key.name)

    def _published(self, change: Change, releases: Sequence[Release]) -> datetime | None:
        if change.bad and change.kind is ChangeKind.REBUILT:
            file = self.releases.file_of(change.bad)
            return file.uploaded if file else None
        release = release_of(releases, change.bad)
        return release.published if release else None

    def _consumer(self, cause: Cause) -> Consumer | None:
        """Return the package that --needed-by names, or that the tool builds, or that the failure points at."""
        consumer: Consumer | None
        if self.options.needed_by:
            consumer = Consumer(normalise(self.options.needed_by), None)
        elif cause.key.builds:
            consumer = Consumer(cause.key.builds, None)
        else:
            consumer = self.evidence.consumer(cause.edge.failing, cause.signature, cause.names)
        # The pin is for BAD, so that is the version which the consumer has to move on from.
        if consumer and (in_bad := self.sides.bad.named(consumer.package)):
            return replace(consumer, version=in_bad.version)
        return consumer

    def _used_at(self, cause: Cause) -> str | None:
        """Return the file and line in the project that relied on the old behaviour, if the project itself did."""
        frame = self.evidence.consumers_frame(cause.edge.failing, cause.signature, cause.names)
        if not frame or cause.key.builds:
            return None
        failed = self.evidence.failed_run(cause.edge.failing, cause.signature)
        if failed.only_an_assertion_failed(cause.names) or _cannot_import_itself(failed, cause.names):
            return None
        return self._place_in_project(frame, failed, cause.edge.failing)

    def _setback_at(self, setback: Setback) -> str | None:
        """Return the project's last line on the way to the setback's error."""
        failed = self.evidence.failed_run(setback.mix, setback.failure)
        frames = [frame for frame in failed.chain[-1].frames if frame.file.endswith(".py")]
        places = (self._place_in_project(frame, failed, setback.mix) for frame in reversed(frames))
        return next(filter(None, places), None)

    def _place_in_project(self, frame: Frame, failed: FailedRun, mix: Mix) -> str | None:
        paths = [Path(frame.file)]
        if file := failed.package_file(frame):
            owner = mix.named(file.package)
            if not owner or not owner.is_local:
                return None
            paths = [owner.path / file.path, owner.path / "src" / file.path]  # which the trial had a copy of
        elif PACKAGES_FOLDER.search(frame.file):
            return None
        for path in paths:
            if path.is_file() and (relative := self._in_project(path)):
                return f"{relative}:{frame.number}"
        return None

    def _in_project(self, path: Path) -> str | None:
        for root in Path(self.options.project or ".").resolve(), Path.cwd():
            if path.resolve().is_relative_to(root):
                return path.resolve().relative_to(root).as_posix()
        return None


def _cannot_import_itself(failed: FailedRun, culprits: Collection[str]) -> bool:
    """Whether an import in a culprit's own code failed. The release is then broken, whatever the project does."""
    raised = failed.chain[0]
    frames = [frame for frame in raised.frames if not frame.file.startswith("<frozen")]
    if not frames or failed.owner_of(frames[-1]) not in culprits:
        return False
    if raised.class_name in ("SyntaxError", "IndentationError"):
        return True
    is_an_import = frames[-1].line.startswith(("import ", "from "))
    return is_an_import and raised.class_name in ("ImportError", "ModuleNotFoundError")
