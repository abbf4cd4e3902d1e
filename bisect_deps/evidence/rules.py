"""The table in which a module of clues keeps the rule for each."""

from __future__ import annotations

from collections.abc import Callable

from bisect_deps.evidence.suspects import Evidence, Suspect
from bisect_deps.model.clues import Clue

Rule = Callable[[Suspect, Evidence], bool]


class Rules(dict[Clue, Rule]):
    def rule_for(self, clue: Clue) -> Callable[[Rule], Rule]:
        """Enter the decorated function as the rule for this clue."""

        def enter(rule: Rule) -> Rule:
            self[clue] = rule
            return rule

        return enter
