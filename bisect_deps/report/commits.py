"""What the search for a commit came to, in words."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from bisect_deps.model.explanations import short
from bisect_deps.model.readings import Reading, Verdict
from bisect_deps.model.results import Culprit
from bisect_deps.report.text import counted
from bisect_deps.search.commits import Undecided, Unreproduced
from bisect_deps.search.history import History

_MOST_COMMITS_LISTED = 5


@dataclass(frozen=True)
class WhyNoCommit:
    culprit: Culprit
    history: History
    tags: Mapping[str, str]  # of the two releases, by commit
    subject_of: Callable[[str], str]

    def of(self, answer: Unreproduced | Undecided) -> str:
        if isinstance(answer, Unreproduced):
            return self._unreproduced(answer)
        passing, failing = self._spelled(answer.passing), self._spelled(answer.failing)
        if answer.too_noisy:
            return f"{failing} seems to be the one, but the runs are too noisy to be sure"
        if answer.first_other_failure:
            other = self._spelled(answer.first_other_failure)
            return f"{passing} passes, {other} fails in another way, and {failing} fails as the release does"
        left = self.history.suspects([answer.passing], answer.failing)
        if not left:
            return (
                f"{failing} already fails, and {passing} descends from it. So the good release has a fix that the "
                "bad one lacks, as when a fix is made on a maintenance branch alone"
            )
        listed = [self._spelled(commit) for commit in self.history.parents if commit in left]
        if len(listed) > _MOST_COMMITS_LISTED:
            listed = [f"git log {short(answer.passing)}..{short(answer.failing)}"]
        return f"it is one of {counted(len(left), 'commit')}, since some cannot be built or tested: {', '.join(listed)}"

    def _unreproduced(self, answer: Unreproduced) -> str:
        built = f"a wheel built from {self._spelled(answer.commit)}"
        if not answer.reading:
            return f"{self._spelled(answer.commit)} does not build, or its requirements cannot be met"
        if answer.reading.verdict is Verdict.SKIP:
            return f"{built} could not be tested: {answer.reading.message}"
        published = "passes" if answer.commit == self.history.good else "fails"
        text = (
            f"the tags do not reproduce the wheels' verdicts. The published wheel {published}, and {built} "
            f"{self._what_it_did(answer.commit, answer.reading)}. So the fault is in the packaging"
        )
        if self.culprit.moves_with:
            return f"{text}, or in {' or '.join(self.culprit.moves_with)}"
        return f"{text}: compare the two wheels' files"

    def _what_it_did(self, commit: str, reading: Reading) -> str:
        if reading.verdict is Verdict.PASS:
            return "passes"
        if commit == self.history.good:
            return f"fails ({reading.message})"
        return f"fails in another way ({reading.message})"

    def _spelled(self, commit: str) -> str:
        return self.tags.get(commit) or f'{short(commit)} "{self.subject_of(commit)}"'
