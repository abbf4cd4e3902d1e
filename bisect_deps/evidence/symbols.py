"""What an error says about the code that caused it, and how often a package's files say the same."""

from __future__ import annotations

import builtins
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

from bisect_deps.evidence.failures import Raised
from bisect_deps.installs.contents import Contents

LARGEST_FILE = 24 << 20
MOST_BYTES = 160 << 20  # of one package
# The interpreter's own wording, which many packages imitate.
_STOCK = re.compile(
    r"has no attribute|cannot import name|No module named|keyword argument|positional argument|is not (defined|\w+able)"
    r"|unsupported operand|cannot open shared object|undefined symbol"
)


@dataclass(frozen=True)
class Marks:
    missing: tuple[str, ...]  # names and modules that the code wanted and did not get
    subjects: tuple[str, ...]  # classes and functions that the error is about
    phrases: tuple[str, ...]  # words that some package's source must hold


def marks_in(chain: Sequence[Raised]) -> Marks:
    text = "\n".join(each.message for each in chain)
    missing = re.findall(
        r"(?:attribute|import name|named|argument|symbol:|name) ['\"`]?([A-Za-z_][\w.]*\w)(?:['\"`]|$)", text, re.M
    )
    missing += re.findall(
        r"['`]([A-Za-z_][\w.]*\w)(?:\(\))?['`] (?:was|has been|is) (?:removed|deprecated|no longer)", text
    )
    subjects = re.findall(r"'(?:[\w.]+\.)?(\w+)' (?:object|has no)|\b([A-Za-z_]\w*)(?:\.\w+)?\(\)", text)
    fragments = [
        max(re.split(r"[^A-Za-z ,-]+", each.message), key=len).strip(" ,-")[:40]
        for each in chain
        if not _STOCK.search(each.message)
    ]
    return Marks(
        tuple(dict.fromkeys(missing))[:4],
        tuple(dict.fromkeys(name for pair in subjects for name in pair if len(name) > 2 and name not in dir(builtins)))[
            :4
        ],
        tuple(dict.fromkeys(each for each in fragments if len(each) >= 16))[:3],
    )


@lru_cache(maxsize=512)
def count_marks(contents: Contents | None, marks: Marks) -> Counter[tuple[str, str]]:
    """Keyed by kind ("module", "defined", "mentioned" or "phrase") and mark."""
    counts: Counter[tuple[str, str]] = Counter()
    if not contents:
        return counts
    counts.update(("module", name) for name in marks.missing if name in contents.modules)
    names = [name.rpartition(".")[2] for name in (*marks.missing, *marks.subjects)]
    for data in _sources(contents) if names or marks.phrases else ():
        for name in names:
            if (raw := name.encode()) in data:
                counts["mentioned", name] += len(re.findall(rb"%b(?<!\w%b)\b" % (raw, raw), data))
                counts["defined", name] += len(
                    re.findall(rb"%b(?:(?<=def %b)|(?<=class %b))\b" % (raw, raw, raw), data)
                )
                counts["defined", name] += len(re.findall(rb"%b(?<=\n%b) *[:=]" % (raw, raw), data))
        counts.update(("phrase", phrase) for phrase in marks.phrases if phrase.encode() in data)
    return counts


def telling_mark(good: Contents | None, bad: Contents | None, marks: Marks) -> tuple[str, str] | None:
    """The mark whose count changes between the two as the error would have it: a name lost, or a phrase gained."""
    before, after = count_marks(good, marks), count_marks(bad, marks)
    for name in marks.missing:
        module, defined, mentioned = (
            ("module", name),
            *((kind, name.rpartition(".")[2]) for kind in ("defined", "mentioned")),
        )
        if before[module] > after[module]:
            return module
        # A common word comes and goes, so it has to drop by much.
        if after[defined] < before[defined] <= 4 or after[defined] < before[defined] / 2:
            return defined
        if after[mentioned] <= before[mentioned] / 2 and before[mentioned] > 1:
            return mentioned
    return next((key for phrase in marks.phrases if after[key := ("phrase", phrase)] and not before[key]), None)


def _sources(contents: Contents) -> Iterator[bytes]:
    budget = MOST_BYTES
    for path in sorted(contents.modules.values(), key=lambda path: not path.endswith(".py")):
        if "/tests/" in path or budget < 0:
            continue
        try:
            with open(os.path.join(contents.site, path), "rb") as stream:
                data = b"\n" + stream.read(LARGEST_FILE)
        except OSError:
            continue
        budget -= len(data)
        yield data
