"""Finds the new code that holds the error's words, be it Python or compiled.

Parts of a message are formatted in, so it is looked for in overlapping stretches of three words.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from bisect_deps.evidence.explaining.diffs import diff_of_names, diff_of_text
from bisect_deps.evidence.explaining.failure import Failure
from bisect_deps.evidence.explaining.findings import FAINT, LIKELY, POSSIBLE, STRONG, Finding, found_in
from bisect_deps.evidence.explaining.native import string_around
from bisect_deps.evidence.explaining.releases import Edit, Releases, is_library
from bisect_deps.evidence.symbols import STOCK_WORDING

_STRETCH = re.compile(r"(?<![\w-])(?=([A-Za-z][\w-]*(?:[ ,.:]{1,2}[A-Za-z][\w-]*){2}))")
_SHORTEST_STRETCH = 12
_MOST_STRETCHES = 24
_MOST_FILES = 4
_MOST_LINES = 8
_WEIGHT_OF_OTHER_OUTPUT = 0.7


def new_wording(failure: Failure, releases: Releases) -> Iterator[Finding]:
    paths = [path for path in failure.files_of_interest(releases) if path.endswith((".py", ".pyx")) or is_library(path)]
    for line in failure.message.split("\n")[:_MOST_LINES]:
        yield from _holding(_stretches_of(line, failure), paths, releases)
    if failure.is_silent:  # the error may have been caught and logged, or be another process's
        sources = [path for path in paths if not is_library(path)]
        for line in failure.printed[-_MOST_LINES:]:
            for finding in _holding(_stretches_of(line, failure), sources, releases):
                yield replace(finding, score=finding.score * _WEIGHT_OF_OTHER_OUTPUT)


def _stretches_of(line: str, failure: Failure) -> list[str]:
    if STOCK_WORDING.search(line):
        return []
    found = [stretch for stretch in _STRETCH.findall(line) if len(stretch) >= _SHORTEST_STRETCH and " " in stretch]
    return [stretch for stretch in dict.fromkeys(found) if stretch not in failure.canary_source][:_MOST_STRETCHES]


def _holding(stretches: Sequence[str], paths: Sequence[str], releases: Releases) -> Iterator[Finding]:
    if not stretches:
        return
    files = list(releases.contents(paths))
    held = {path: [stretch for stretch in stretches if stretch.encode() in after] for path, _, after in files}
    present = {stretch for its in held.values() for stretch in its}
    # Words that any file had before have at most moved.
    new = {stretch for stretch in present if not any(stretch.encode() in before for _, before, _ in files)}
    ranked = sorted(held, key=lambda path: (-len(new.intersection(held[path])), -len(held[path])))
    for path in ranked[:_MOST_FILES]:
        if gained := [stretch for stretch in held[path] if stretch in new]:
            yield from _new_in(path, gained, len(stretches), releases)
        elif 2 * len(held[path]) >= len(stretches):
            for edit, in_code in _edits_holding(path, held[path], releases):
                if edit.old and 2 * len(in_code) >= len(stretches):
                    reason = f"`{edit.old.name}` holds the error's words, and changed"
                    yield found_in(edit, POSSIBLE + 5, reason, "if ", *in_code)


def _new_in(path: str, gained: Sequence[str], total: int, releases: Releases) -> Iterator[Finding]:
    reason = "the error's words are new in this file"
    if is_library(path):
        string = string_around(releases.new.data(path) or b"", gained[0])
        yield Finding(path, _score(len(gained), total), reason, partial(diff_of_names, [], [string], "strings"))
    elif not releases.new.module(path):
        diff = partial(diff_of_text, releases.old.text(releases.old_path(path)), releases.new.text(path), gained[0])
        yield Finding(path, _score(len(gained), total), reason, diff)
    else:
        for edit, in_code in _edits_holding(path, gained, releases):
            yield found_in(edit, _score(len(in_code), total), reason, *in_code)


def _edits_holding(path: str, stretches: Sequence[str], releases: Releases) -> Iterator[tuple[Edit, list[str]]]:
    for edit in dict.fromkeys(edit for stretch in stretches for edit in releases.edits(path, stretch)):
        if in_code := [stretch for stretch in stretches if stretch in edit.new_code]:
            yield edit, in_code


def _score(held: int, total: int) -> float:
    share = held / total
    if share >= 0.5 or held >= 5:
        return STRONG + 10 * share
    if held > 1:
        return LIKELY + 10 * share
    return POSSIBLE if share >= 0.2 else FAINT - 1
