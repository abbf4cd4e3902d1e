"""Adds to each culprit what the two releases' files say about the failure. That takes no run."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from bisect_deps.commands.parts.invocation import Invocation
from bisect_deps.commands.parts.trials import Groundwork
from bisect_deps.model.results import Culprit
from bisect_deps.search.answers import Answer
from bisect_deps.search.boundaries import Boundary, boundaries
from bisect_deps.trials.run_evidence import RunEvidence


@dataclass(eq=False)
class Explainer:
    invocation: Invocation
    groundwork: Groundwork
    evidence: RunEvidence
    names: dict[str, list[str]] = field(default_factory=dict)  # by culprit, the identifiers that its hunks are about

    def explained(self, culprits: list[Culprit], answer: Answer) -> list[Culprit]:
        found = boundaries(answer)
        explained = []
        for culprit in culprits:
            if boundary := found.get(culprit.package):  # a file clash has none
                culprit = self._explain(culprit, boundary)
            explained.append(culprit)
        return explained

    def _explain(self, culprit: Culprit, boundary: Boundary) -> Culprit:
        return self._with_hunks(culprit, boundary)

    def _with_hunks(self, culprit: Culprit, boundary: Boundary) -> Culprit:
        edge, changes = boundary.edge, [boundary.change, *boundary.companions]
        try:
            found = self.evidence.explanation(edge.passing, edge.failing, boundary.signature, changes)
        except Exception:  # neither a failed download nor another project's odd code may cost the proven answer
            return culprit
        self.names[culprit.package] = found.names
        return replace(culprit, what_changed=found.hunks, moved=found.moved, deprecation=found.deprecation)
