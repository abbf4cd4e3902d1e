"""How likely each commit is to be the cause. Weights choose the next trial and prove nothing."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from pathlib import PurePosixPath

from bisect_deps.commits.clones import Clone
from bisect_deps.model.explanations import Hunk

CODE_WEIGHT = 1.0
INERT_WEIGHT = 0.02  # of a merge, and of a commit to docs, tests or another package
# How much the commits behind each clue outweigh all the others together.
HUNK_FACTORS = (8.0, 2.0, 1.0)
NAME_FACTOR = 2.0
FILE_FACTOR = 0.5

_INERT_PATH = re.compile(r"(^|/)(docs?|tests?|testing|examples?|benchmarks?|changelog|changes|news|\.\w+)/|\.(md|rst)$")
_SHORTEST_TELLING_LINE = 5  # `else` and brackets are everywhere
_COMMIT = re.compile(r"[0-9a-f]{40,64}")

Lines = Counter[str]  # for each line, how often it was added less how often it was removed


def weigh_commits(
    clone: Clone, commits: Collection[str], subdirectory: PurePosixPath, hunks: Sequence[Hunk], names: Sequence[str]
) -> dict[str, float]:
    """Favour the commits that made the hunks, then those that touched the missing names, then the hunks' files."""
    files = _files_changed(clone, commits)
    weights = {commit: _weight_by_files(files[commit], subdirectory) for commit in commits}
    total = sum(weights.values())
    with_code = [commit for commit in commits if weights[commit] == CODE_WEIGHT]

    def favour(scores: Mapping[str, float], factor: float) -> None:
        sum_of_scores = sum(scores.values())
        for commit, score in scores.items():
            if score:
                weights[commit] += factor * total * score / sum_of_scores

    for hunk, factor in zip(hunks, HUNK_FACTORS, strict=False):
        changed = _lines_changed(clone, commits, hunk.file)
        wanted = _lines_in(hunk.diff)
        favour({commit: _lines_in_common(lines, wanted) ** 2 for commit, lines in changed.items()}, factor)
        favour(dict.fromkeys(changed, 1), FILE_FACTOR / len(hunks))
    for name in names:
        touching = _files_changed(clone, with_code, f"-S{name}")
        in_code = [commit for commit, paths in touching.items() if _weight_by_files(paths, subdirectory) == CODE_WEIGHT]
        favour(dict.fromkeys(in_code, 1), NAME_FACTOR / len(names))
    return weights


def _weight_by_files(paths: Sequence[str], subdirectory: PurePosixPath) -> float:
    for path in map(PurePosixPath, paths):
        if path.is_relative_to(subdirectory) and not _INERT_PATH.search(str(path.relative_to(subdirectory))):
            return CODE_WEIGHT
    return INERT_WEIGHT


def _files_changed(clone: Clone, commits: Collection[str], *only: str) -> dict[str, list[str]]:
    """Return the files that each commit changed. A merge changes none."""
    files: dict[str, list[str]] = defaultdict(list)
    commit = ""
    for word in _diff(clone, commits, "--name-only", "-z", *only).split("\0"):
        if _COMMIT.fullmatch(word):
            commit = word
        elif word:
            files[commit].append(word)
    return files


def _lines_changed(clone: Clone, commits: Collection[str], file: str) -> dict[str, Lines]:
    """Return what each commit did to a wheel's file, in whatever folder the repository keeps that."""
    pattern = re.sub(r"[*?\[\\]", r"\\\g<0>", file)
    output = _diff(clone, commits, "--patch", "--unified=0", "--", f":(glob)**/{pattern}")
    _before, *parts = re.split(rf"^({_COMMIT.pattern})\n", output, flags=re.MULTILINE)
    return {commit: _lines_in(patch) for commit, patch in zip(parts[::2], parts[1::2], strict=True)}


def _diff(clone: Clone, commits: Collection[str], *options: str) -> str:
    return clone.git("diff-tree", "--stdin", "-r", *options, stdin="".join(f"{commit}\n" for commit in commits))


def _lines_in(diff: str) -> Lines:
    """Count a diff's lines. One that was only moved or indented comes to nothing."""
    lines: Lines = Counter()
    for line in diff.splitlines():
        text = line[1:].strip()
        if line.startswith("+") and len(text) >= _SHORTEST_TELLING_LINE:
            lines[text] += 1
        elif line.startswith("-") and len(text) >= _SHORTEST_TELLING_LINE:
            lines[text] -= 1
    return lines


def _lines_in_common(lines: Lines, wanted: Lines) -> int:
    """Count the lines that both add, and those that both remove."""
    return sum(1 for text, count in wanted.items() if count * lines[text] > 0)
