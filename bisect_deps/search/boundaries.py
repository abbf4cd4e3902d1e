"""The step at which a cause starts to fail, in whatever way."""

from __future__ import annotations

from dataclasses import dataclass

from bisect_deps.model.packages import Change, Key
from bisect_deps.model.readings import Signature
from bisect_deps.search.answers import Answer, Cause, Edge


@dataclass(frozen=True)
class Boundary:
    """From the last good release to the one that the report names."""

    key: Key
    edge: Edge
    signature: Signature  # of the edge's failing mix

    @property
    def change(self) -> Change:
        return self.edge.change(self.key)

    @property
    def companions(self) -> list[Change]:
        """What else differs between the edge's two mixes."""
        return [change for change in self.edge.changes if change.key.name != self.key.name]


def boundaries(answer: Answer) -> dict[str, Boundary]:
    """Return each cause's boundary, by the name of its package."""
    causes = [cause for remedy in answer.remedies for cause in (remedy.cause, *remedy.cause.behind_it)]
    return {cause.key.name: _boundary(cause, answer) for cause in causes}


def _boundary(cause: Cause, answer: Answer) -> Boundary:
    if cause.first_failing:
        reading = answer.judge.verdict(cause.first_failing, target=cause.signature)
        if reading and reading.signature:
            return Boundary(cause.key, Edge(cause.edge.passing, cause.first_failing), reading.signature)
    return Boundary(cause.key, cause.edge, cause.signature)
