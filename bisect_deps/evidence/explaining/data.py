"""Finds the data that changed: a file that the error misses, words that it quotes, or a file that the run opened."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial

from bisect_deps.evidence.explaining.diffs import diff_of_names, diff_of_text
from bisect_deps.evidence.explaining.failure import Failure
from bisect_deps.evidence.explaining.findings import CERTAIN, FAINT, LIKELY, POSSIBLE, STRONG, Finding, found_in
from bisect_deps.evidence.explaining.releases import PYTHON_SUFFIXES, Releases, is_library
from bisect_deps.evidence.signs import quoted_in

_QUOTED_KEY = re.compile(r"^'([^'\n]{2,80})'$", re.MULTILINE)  # the whole message of a KeyError
_MOST_PHRASES = 20
_MOST_FILES_WITH_A_PHRASE = 4
_MOST_FILES_OPENED = 3
_MOST_BYTES_OF_TEXT = 4 << 20


def lost_files(failure: Failure, releases: Releases) -> Iterator[Finding]:
    for path in releases.changed:
        if releases.new.has(path) or is_library(path) or path.endswith(PYTHON_SUFFIXES):
            continue
        diff = partial(diff_of_names, [path], [new for new, old in releases.renamed.items() if old == path], "files")
        if path in failure.run.message:
            yield Finding(path, CERTAIN, "the error names this file, which is gone", diff)
        elif path in failure.opened:
            yield Finding(path, LIKELY, "the canary opened this file, which is gone", diff)


def changed_phrases(failure: Failure, releases: Releases) -> Iterator[Finding]:
    """Yield the files in which only one release has words that the error or the canary quotes."""
    missing = {missing.name for missing in failure.missing}
    in_error = _QUOTED_KEY.findall(failure.message) + quoted_in(f"{failure.message}\n{failure.last_lines}")
    phrases = [phrase for phrase in dict.fromkeys(in_error + quoted_in(failure.canary_source)) if phrase not in missing]
    paths = [path for path in failure.files_of_interest(releases) if not is_library(path) and not path.endswith(".pyi")]
    files = list(releases.contents(paths))
    for phrase in phrases[:_MOST_PHRASES]:
        encoded = phrase.encode(errors="replace")
        differing = [path for path, before, after in files if (encoded in before) != (encoded in after)]
        opened = [path for path in differing if path in failure.opened]
        for path in opened[:_MOST_FILES_WITH_A_PHRASE]:
            yield _phrase_in_data(path, phrase, STRONG + (phrase in in_error), releases)
        if opened or len(differing) > _MOST_FILES_WITH_A_PHRASE:
            continue
        score = POSSIBLE + 5 if phrase in in_error else FAINT + 5
        for path in differing:
            if path.endswith(".py"):
                yield from _phrase_in_code(path, phrase, score, releases)
            elif not phrase.isalpha():  # one word may be in any text
                yield _phrase_in_data(path, phrase, score, releases)


def opened_files(failure: Failure, releases: Releases) -> Iterator[Finding]:
    opened = [path for path in releases.changed if path in failure.opened and not is_library(path)]
    named = [path for path in opened if "/".join(path.split("/")[-2:]) in failure.canary_source + failure.message]
    for path in named:
        yield Finding(path, LIKELY, "the canary names and opens this file", partial(_diff, path, "", releases))
    if len(opened) <= _MOST_FILES_OPENED:
        for path in opened:
            yield Finding(path, FAINT + 5, "the canary opens this file", partial(_diff, path, "", releases))


def _phrase_in_data(path: str, phrase: str, score: float, releases: Releases) -> Finding:
    came = phrase.encode(errors="replace") in (releases.new.data(path) or b"")
    reason = f"`{phrase}` is {'new in' if came else 'gone from'} this file"
    return Finding(path, score, reason, partial(_diff, path, phrase, releases))


def _phrase_in_code(path: str, phrase: str, score: float, releases: Releases) -> Iterator[Finding]:
    string = repr(phrase)
    for edit in releases.edits(path, phrase):
        if edit.old and edit.new and (string in edit.old_code) != (string in edit.new_code):
            came = string in edit.new_code
            reason = f"`{phrase}` is {'new in' if came else 'gone from'} `{edit.new.name}`"
            yield found_in(edit, score, reason, phrase)


def _diff(path: str, phrase: str, releases: Releases) -> str:
    for _, before, after in releases.contents([path]):
        if b"\0" in before or b"\0" in after or max(len(before), len(after)) > _MOST_BYTES_OF_TEXT:
            return diff_of_names([_described(before, phrase)], [_described(after, phrase)], "contents")
        return diff_of_text(releases.old.text(releases.old_path(path)), releases.new.text(path), phrase)
    return ""


def _described(data: bytes, phrase: str) -> str:
    if phrase and phrase.encode(errors="replace") in data:
        return f"{len(data)} bytes, with {phrase}"
    return f"{len(data)} bytes"
