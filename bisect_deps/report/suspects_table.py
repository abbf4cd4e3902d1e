"""What `bisect-deps suspects` prints, and what a bisection says of the same before its first run."""

from __future__ import annotations

from collections.abc import Sequence

from bisect_deps.model.rankings import RankedChange, Ranking
from bisect_deps.report.text import counted, printable

MOST_SHOWN = 5
_MOST_BEFORE_A_RUN = 3
_LEAST_WEIGHT_BEFORE_A_RUN = 0.05


def suspects_table(ranking: Ranking) -> str:
    if not ranking.suspects:
        return "The sides have the same packages, so there is no suspect. To search your commits, use `git bisect`."
    lines = []
    for place, suspect in enumerate(ranking.suspects[:MOST_SHOWN], 1):
        lines.append(f"{place}. {_heading(suspect)}")
        lines += [f"     {reason}" for reason in suspect.reasons]
    if rest := ranking.suspects[MOST_SHOWN:]:
        lines.append(f"and {counted(len(rest), 'other change')} ({sum(each.weight for each in rest):.0%})")
    lines.append("\nNothing was run, so this proves nothing. For a proof, leave out `suspects` and give a --canary.")
    return printable("\n".join(lines))


def first_guesses(ranked: Sequence[RankedChange]) -> list[str]:
    """Return a line for the favourite, and for each close rival."""
    rivals = [each for each in ranked[1:_MOST_BEFORE_A_RUN] if each.weight >= _LEAST_WEIGHT_BEFORE_A_RUN]
    return [f"unproven suspect: {_heading(each)}: {each.reasons[0]}" for each in (ranked[0], *rivals)]


def _heading(suspect: RankedChange) -> str:
    heading = f"{suspect.package} {suspect.good or 'absent'} -> {suspect.bad or 'absent'} ({suspect.weight:.0%})"
    if suspect.likely_first_bad:
        heading += f", likely since {suspect.likely_first_bad}"
    return heading
