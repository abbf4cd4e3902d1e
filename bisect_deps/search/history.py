"""The commits between two releases, and a line through them that can be halved."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

WORTH_A_DETOUR = 0.3  # the share of the weight at which a line leaves the main branch to pass through one commit
FORK_WEIGHT = 0.01  # of the step from a passing commit back to one that it descends from


@dataclass(frozen=True)
class Line:
    """Commits from a passing one to a failing one. From the second on, each is a parent of the next."""

    commits: Sequence[str]
    weights: Sequence[float]  # for each step, that of all the commits that it brings in


@dataclass(frozen=True)
class History:
    good: str
    bad: str
    parents: Mapping[str, Sequence[str]]  # of each commit that `bad` has and `good` lacks, parents before children
    weights: Mapping[str, float]  # our belief that each of those is the cause

    def suspects(self, passing: Iterable[str], failing: str) -> set[str]:
        """Return the commits that the failing one has, and that none of the passing ones has."""
        cleared = self._ancestry(passing, self.parents.keys())
        return self._ancestry([failing], self.parents.keys() - cleared)

    def line(self, passing: Sequence[str], failing: str) -> Line:
        """Lay a line from the last of the passing commits. It goes through the favourite, if there is one."""
        suspects = self.suspects(passing, failing)
        commits = self._way_back(failing, suspects, passing[-1])[::-1]
        if commits[0] != passing[-1]:
            commits.insert(0, passing[-1])
        weights = []
        for commit in commits[1:]:
            brought = self._ancestry([commit], suspects)
            suspects -= brought
            weights.append(sum(self.weights[each] for each in sorted(brought)) or FORK_WEIGHT)
        return Line(commits, weights)

    def _way_back(self, failing: str, suspects: Collection[str], start: str) -> list[str]:
        """Follow parents from the failing commit, up to and with the first that is no suspect."""
        preferences = self._holding_the_favourite(suspects), suspects, [start]
        commits = [failing]
        while commits[-1] in suspects and (parents := self.parents[commits[-1]]):
            preferred = [parent for preference in preferences for parent in parents if parent in preference]
            commits.append([*preferred, *parents][0])
        return commits

    def _holding_the_favourite(self, suspects: Collection[str]) -> set[str]:
        """Return the suspect that outweighs the others, if one does, with all that descend from it."""
        in_order = [commit for commit in self.parents if commit in suspects]
        favourite = max(in_order, key=lambda commit: self.weights[commit])
        if self.weights[favourite] < WORTH_A_DETOUR * sum(self.weights[commit] for commit in in_order):
            return set()
        holding = {favourite}
        for commit in in_order:
            if not holding.isdisjoint(self.parents[commit]):
                holding.add(commit)
        return holding

    def _ancestry(self, commits: Iterable[str], within: Collection[str]) -> set[str]:
        """Return the commits with their ancestors, as far as those are within the given ones."""
        found: set[str] = set()
        queue = list(commits)
        while queue:
            commit = queue.pop()
            if commit in within and commit not in found:
                found.add(commit)
                queue += self.parents[commit]
        return found
