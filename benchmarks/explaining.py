"""Whether `what_changed` shows the file that holds the breaking change.

A case gives the true `files` of its culprit. They are model-labelled, from the difference between the two releases.
"""

from __future__ import annotations

import tempfile
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from benchmarks.cases import bisect_case, is_right, read_cases, wrong_answer

NOT_SHOWN = "not shown"
NOTHING_SHOWN = "nothing shown"
Rank = int | str


def rank(shown: Sequence[str], true_files: Collection[str]) -> Rank:
    """The place of the first true file, counted from 1, or why there is none."""
    if not shown:
        return NOTHING_SHOWN
    for place, file in enumerate(shown, start=1):
        if file in true_files:
            return place
    return NOT_SHOWN


def totals(title: str, ranks: Sequence[Rank]) -> str:
    among_three = sum(each in (1, 2, 3) for each in ranks)
    counts = len(ranks), ranks.count(1), among_three, ranks.count(NOT_SHOWN), ranks.count(NOTHING_SHOWN)
    return f"| {title} | {' | '.join(map(str, counts))} |"


def incident(folder: Path, case: dict, true_files: Collection[str]) -> tuple[Rank, str]:
    """The rank, and whether the search named the right release."""
    with tempfile.TemporaryDirectory() as state:
        result = bisect_case(folder, case, state, lean=True)
    shown = [hunk.file for culprit in result.culprits for hunk in culprit.what_changed]
    answer = "right" if is_right(case, result) else wrong_answer(result)
    return rank(shown, true_files), answer


def report(incidents: Path) -> Iterable[str]:
    yield "| Case | Set | Mechanism | Rank of the true file | Answer |"
    yield "|---" * 5 + "|"
    sets: dict[str, list[Rank]] = {}
    for folder, case in read_cases(incidents).items():
        true_files = {file for culprit in case["culprits"] for file in culprit.get("files", [])}
        if not true_files:
            continue
        place, answer = incident(folder, case, true_files)
        set_name = case.get("set", "none")
        sets.setdefault(set_name, []).append(place)
        yield f"| {folder.name} | {set_name} | {case['mechanism']} | {place} | {answer} |"

    yield ""
    yield "| Set | Cases | First | Among three | Wrong hunks only | Nothing shown |"
    yield "|---" * 6 + "|"
    for set_name, ranks in sorted(sets.items()):
        yield totals(set_name, ranks)
    yield totals("all", [each for ranks in sets.values() for each in ranks])
