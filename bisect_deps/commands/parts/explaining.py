"""Adds to each culprit what the two releases' files say about the failure. That takes no run."""

from __future__ import annotations

from dataclasses import dataclass, replace

from bisect_deps.commands.parts.invocation import Invocation
from bisect_deps.commands.parts.trials import Groundwork
from bisect_deps.commands.parts.upstream import Upstream
from bisect_deps.model.results import Culprit
from bisect_deps.search.answers import Answer, Edge
from bisect_deps.search.boundaries import Boundary, boundaries
from bisect_deps.trials.run_evidence import RunEvidence


@dataclass(frozen=True)
class Explainer:
    invocation: Invocation
    groundwork: Groundwork
    evidence: RunEvidence

    def explained(self, culprits: list[Culprit], answer: Answer) -> list[Culprit]:
        found = boundaries(answer)
        explained = []
        for culprit in culprits:
            if boundary := found.get(culprit.package):  # a file clash has none
                culprit = self._with_texts(self._with_hunks(culprit, boundary), boundary)
            explained.append(culprit)
        return explained

    def narrowed_to(self, commit: Edge, culprit: Culprit, boundary: Boundary) -> Culprit:
        """Explain the culprit anew, from the one commit that is now known to hold the cause."""
        narrowed = self._with_hunks(culprit, replace(boundary, edge=commit))
        if not narrowed.what_changed:
            return culprit
        changelog = self._with_texts(narrowed, boundary).changelog
        return replace(culprit, what_changed=narrowed.what_changed, changelog=changelog)

    def _with_texts(self, culprit: Culprit, boundary: Boundary) -> Culprit:
        return Upstream(self.invocation, self.groundwork, self.evidence).added_to(culprit, boundary)

    def _with_hunks(self, culprit: Culprit, boundary: Boundary) -> Culprit:
        edge, changes = boundary.edge, [boundary.change, *boundary.companions]
        try:
            found = self.evidence.explanation(edge.passing, edge.failing, boundary.signature, changes)
        except Exception as error:  # neither a failed download nor another project's odd code may cost the answer
            self.invocation.announcer.note(f"the releases of {culprit.package} could not be compared: {error!r}")
            return culprit
        return replace(culprit, what_changed=found.hunks, moved=found.moved, deprecation=found.deprecation)
