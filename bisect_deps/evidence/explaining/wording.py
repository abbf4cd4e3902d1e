"""Finds the new code that holds the error's words, be it Python or compiled.

Parts of a message are formatted in, so it is looked for in overlapping stretches of three words.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import partial

from bisect_deps.evidence.explaining.diffs import diff_of_names, diff_of_text
from bisect_deps.evidence.explaining.failure import Failure
from bisect_deps.evidence.explaining.findings import FAINT, LIKELY, POSSIBLE, STRONG, Finding, found_in
from bisect_deps.evidence.explaining.native import string_around
from bisect_deps.evidence.explaining.releases import Releases, is_library
from bisect_deps.evidence.symbols import STOCK_WORDING

_STRETCH = re.compile(r"(?<![\w-])(?=([A-Za-z][\w-]*(?:[ ,.:]{1,2}[A-Za-z][\w-]*){2}))")
_SHORTEST_STRETCH = 12
_MOST_STRETCHES = 24
_MOST_FILES = 4
_LAST_LINES = 12


def stretches_of(failure: Failure) -> list[str]:
    """Return the stretches of the error. Where it has none, as with a bare assertion, the output's last lines serve."""
    lines = [line for line in failure.message.split("\n") if not STOCK_WORDING.search(line)]
    if not failure.missing and not _STRETCH.search(failure.message):
        usual = failure.passed.output if failure.passed else ""
        lines = [line for line in failure.run.output.split("\n")[-_LAST_LINES:] if line not in usual]
        lines = [line for line in lines if not line.startswith(("  ", "Traceback ", "Thread ", "Current thread "))]
    found = [stretch for line in lines for stretch in _STRETCH.findall(line[:500])]
    found = [stretch for stretch in found if len(stretch) >= _SHORTEST_STRETCH and " " in stretch]
    return [stretch for stretch in dict.fromkeys(found) if stretch not in failure.canary_source][:_MOST_STRETCHES]


def new_wording(failure: Failure, releases: Releases) -> Iterator[Finding]:
    stretches = stretches_of(failure)
    if not stretches:
        return
    paths = [path for path in failure.files_of_interest(releases) if path.endswith((".py", ".pyx")) or is_library(path)]
    files = list(releases.contents(paths))
    # Words that any file had before have only moved, or been copied.
    new = [stretch for stretch in stretches if not any(stretch.encode() in before for _, before, _ in files)]
    held = {path: [stretch for stretch in new if stretch.encode() in after] for path, _, after in files}
    for path in sorted(held, key=lambda path: -len(held[path]))[:_MOST_FILES]:
        if held[path]:
            yield from _findings_in(path, held[path], len(stretches), releases)


def _findings_in(path: str, held: Sequence[str], total: int, releases: Releases) -> Iterator[Finding]:
    reason = "the error's words are new in this file"
    if is_library(path):
        strings = dict.fromkeys(string_around(releases.new.data(path) or b"", stretch) for stretch in held[:1])
        yield Finding(path, _score(len(held), total), reason, partial(diff_of_names, [], list(strings), "strings"))
    elif not releases.new.module(path):
        diff = partial(diff_of_text, releases.old.text(releases.old_path(path)), releases.new.text(path), held[0])
        yield Finding(path, _score(len(held), total), reason, diff)
    else:
        for edit in dict.fromkeys(edit for stretch in held for edit in releases.edits(path, stretch)):
            if in_code := [stretch for stretch in held if stretch in edit.new_code]:
                reason = f"the error's words are new in `{edit.either.name}`"
                yield found_in(edit, _score(len(in_code), total), reason, *in_code)


def _score(held: int, total: int) -> float:
    share = held / total
    if share >= 0.5 or held >= 5:
        return STRONG + 10 * share
    if held > 1:
        return LIKELY + 10 * share
    return POSSIBLE if share >= 0.2 else FAINT - 1
