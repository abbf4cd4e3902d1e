"""--commits: goes on from each culprit's release to the commit in its repository."""

from __future__ import annotations

import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from bisect_deps.commands.parts.explaining import Explainer
from bisect_deps.commands.parts.invocation import Invocation
from bisect_deps.commands.parts.project_urls import project_urls
from bisect_deps.commands.parts.trials import Groundwork, TrialParts
from bisect_deps.commits.building import Builder, DoesNotBuild
from bisect_deps.commits.clones import Clone, Repository
from bisect_deps.commits.tags import repository_of, revision_of
from bisect_deps.commits.weighing import weigh_commits
from bisect_deps.model.errors import BisectError
from bisect_deps.model.explanations import Commit, short
from bisect_deps.model.options import Options
from bisect_deps.model.packages import Package
from bisect_deps.model.repositories import commit_url, compare_url, repository_in
from bisect_deps.model.results import Culprit
from bisect_deps.report.commits import WhyNoCommit
from bisect_deps.report.culprits import proof_of_commit
from bisect_deps.report.text import counted
from bisect_deps.search.answers import Answer
from bisect_deps.search.boundaries import Boundary, boundaries
from bisect_deps.search.catalogue import Catalogue
from bisect_deps.search.commits import CommitAnswer, CommitSearch, FirstBad
from bisect_deps.search.history import History
from bisect_deps.search.tester import Tester

AUTO = "auto"


def check_commits_option(options: Options) -> None:
    """Refuse before the first run what would otherwise fail after the last."""
    if not options.commits:
        return
    if options.quick:
        raise BisectError("--quick stops at the package, so it cannot go on to the commit; leave out one of the two")
    if options.remote or options.backend == "ray":
        raise BisectError("--commits builds wheels on this machine, so it works with neither --remote nor Ray")
    if options.commits != AUTO:
        Repository.named(options.commits)


@dataclass(frozen=True)
class _Release:
    package: Package
    revision: str  # its tag, mostly
    commit: str


@dataclass(frozen=True)
class CommitFinder:
    invocation: Invocation
    groundwork: Groundwork
    trials: TrialParts
    explainer: Explainer
    catalogue: Catalogue
    answer: Answer

    def with_commit(self, culprit: Culprit) -> Culprit:
        """Add the culprit's commit, or note why there is none. Nothing that goes wrong here costs the release."""
        try:
            return self._search(culprit)
        except BisectError as error:
            why = str(error)
        except Exception as error:  # a stranger's repository has many ways to be odd
            why = f"the search broke off with {error!r}"
        self.trials.scheduler.stop()
        self._note_no_commit(culprit, " ".join(why.split()))
        return culprit

    def _search(self, culprit: Culprit) -> Culprit:
        boundary = boundaries(self.answer).get(culprit.package)
        if not boundary or not boundary.change.good or not boundary.change.bad:
            raise BisectError("there are not two releases to search between")
        folder = Path(tempfile.mkdtemp(dir=self.groundwork.workspace.subfolder("commits")))
        clone = self._clone(boundary.change.bad, folder / "clone")
        good, bad = _locate(boundary.change.good, clone), _locate(boundary.change.bad, clone)
        pages = self._home_of_pages(clone, bad)
        if link := compare_url(pages, good.revision, bad.revision):
            culprit = replace(culprit, links={**culprit.links, "compare": link})
        parents = _commits_between(good, bad, clone)
        builder = self._builder(clone, bad, culprit, folder / "wheels")

        self.invocation.announcer.working(f"reading {counted(len(parents), 'commit')} of {culprit.package}")
        missing = self.explainer.evidence.failed_run(boundary.edge.failing, boundary.signature).terms.missing
        weights = weigh_commits(clone, parents, builder.subdirectory(), culprit.what_changed, missing)
        history = History(good.commit, bad.commit, parents, weights)
        found = self._halve(history, boundary, builder)
        if not isinstance(found, FirstBad):
            tags = {release.commit: release.revision for release in (good, bad)}
            self._note_no_commit(culprit, WhyNoCommit(culprit, history, tags, clone.subject_of).of(found))
            return culprit
        if found.is_whole_branch:
            note = f"commit {short(found.commit)} is a merge, and the commits that it brings could not be told apart"
            self.invocation.announcer.note(note)
        commit = Commit(found.commit, clone.subject_of(found.commit), commit_url(pages, found.commit))
        proof = [*culprit.proof, *proof_of_commit(found.edge, boundary, self.answer)]
        # Its companions are cleared if they are the same on both sides of the commit.
        is_guess = culprit.lead_is_guess and len(found.edge.changes) > 1
        culprit = self.explainer.narrowed_to(found.edge, culprit, boundary)
        return replace(culprit, commit=commit, proof=proof, lead_is_guess=is_guess)

    def _clone(self, release: Package, folder: Path) -> Clone:
        word = self.invocation.options.commits
        if word == AUTO:
            word = repository_of(release) or repository_in(project_urls(release, self.groundwork.store))
        if not word:
            raise BisectError("the package's metadata names no repository; give --commits a URL or a clone")
        self.invocation.announcer.working(f"cloning {word}")
        return Clone(Repository.named(word), folder)

    def _home_of_pages(self, clone: Clone, release: _Release) -> str:
        """Return the repository to link to. A mirror has no pages that we know, but the one in the metadata may."""
        url = clone.repository.url
        if commit_url(url, release.commit):
            return url
        return repository_in(project_urls(release.package, self.groundwork.store)) or url

    def _builder(self, clone: Clone, bad: _Release, culprit: Culprit, folder: Path) -> Builder:
        """Make a builder, and try it on the bad release's commit. If even that does not build, none will."""
        invocation, python = self.invocation, self.groundwork.host.interpreter.executable
        published = culprit.named_release_published
        builder = Builder(clone, bad.package, published, invocation.uv, python, folder, invocation.announcer)
        try:
            builder.build(bad.commit)
        except DoesNotBuild as error:
            raise BisectError(f"{bad.revision} does not build here: {error}") from None
        return builder

    def _halve(self, history: History, boundary: Boundary, builder: Builder) -> CommitAnswer:
        scheduler, announcer = self.trials.scheduler, self.invocation.announcer
        tester = Tester(scheduler, self.answer.judge)
        found = CommitSearch(history, boundary, builder.wheel_of, tester, self.catalogue, announcer).run()
        scheduler.stop()
        if builder.failures:
            announcer.note(f"{counted(builder.failures, 'commit')} of {builder.release.name} did not build")
        return found

    def _note_no_commit(self, culprit: Culprit, why: str) -> None:
        self.invocation.announcer.note(f"no commit of {culprit.package} is named: {why}")


def _locate(package: Package, clone: Clone) -> _Release:
    revision = revision_of(package, clone)
    commit = clone.commit_named(revision) if revision else None
    if revision and commit:
        return _Release(package, revision, commit)
    problem = f"{clone.repository.place} has no tag for {package.name} {package.label}"
    if clone.repository.is_local:
        raise BisectError(f"{problem}; `git fetch --tags` there may bring it")
    raise BisectError(problem)


def _commits_between(good: _Release, bad: _Release, clone: Clone) -> dict[str, list[str]]:
    if good.commit == bad.commit:
        raise BisectError(f"both were made from {bad.revision}, so the fault is in the packaging")
    parents = clone.parents_between(good.commit, bad.commit)
    if not parents:
        raise BisectError(f"{bad.revision} is older than {good.revision}, so it lacks a commit and brings none")
    return parents
