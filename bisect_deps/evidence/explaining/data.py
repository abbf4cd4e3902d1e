"""Finds the data that changed: a file that the error misses, words that it quotes, or a file that the run opened."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial
from pathlib import PurePosixPath

from bisect_deps.evidence.explaining.diffs import diff_of_bytes, diff_of_names, diff_of_text
from bisect_deps.evidence.explaining.failure import Failure
from bisect_deps.evidence.explaining.findings import CERTAIN, FAINT, LIKELY, POSSIBLE, STRONG, Finding, found_in
from bisect_deps.evidence.explaining.releases import PYTHON_SUFFIXES, Releases, is_library
from bisect_deps.evidence.signs import quoted_in

_QUOTED_KEY = re.compile(r"^'([^'\n]{2,80})'$", re.MULTILINE)  # the whole message of a KeyError
_SUBSCRIPT = re.compile(r"""\[['"](\w{4,})['"]\]""")  # it may be inside an f-string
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
        elif path in failure.opened and PurePosixPath(path).stem in failure.message:
            yield Finding(path, LIKELY, "the canary opened this file, which is gone", diff)


def changed_phrases(failure: Failure, releases: Releases) -> Iterator[Finding]:
    """Yield the files in which only one release has words that the error or the canary quotes."""
    missing = {missing.name for missing in failure.missing}
    in_error = _QUOTED_KEY.findall(failure.message) + _SUBSCRIPT.findall(failure.nearest_lines)
    in_error += quoted_in(f"{failure.message}\n{failure.nearest_lines}")
    phrases = [phrase for phrase in dict.fromkeys(in_error + quoted_in(failure.canary_source)) if phrase not in missing]
    paths = [path for path in failure.files_of_interest(releases) if not is_library(path) and not path.endswith(".pyi")]
    files = list(releases.contents(path for path in paths if _is_in_both(path, releases)))
    for phrase in phrases[:_MOST_PHRASES]:
        encoded = phrase.encode(errors="replace")
        differing = [path for path, before, after in files if (encoded in before) != (encoded in after)]
        opened = [path for path in differing if path in failure.opened]
        for path in opened[:_MOST_FILES_WITH_A_PHRASE]:
            yield _phrase_in_data(path, phrase, STRONG + (phrase in in_error), releases)
        if phrase in in_error:  # in code, one more or one less may be what matters
            counts = {path: after.count(encoded) - before.count(encoded) for path, before, after in files}
            differing += [path for path in counts if counts[path] and path.endswith(".py") and path not in differing]
        if opened or len(differing) > _MOST_FILES_WITH_A_PHRASE:
            continue
        score = LIKELY - 5 if phrase in in_error else POSSIBLE - 5
        for path in differing:
            if path.endswith(".py"):
                yield from _phrase_in_code(path, phrase, score, releases)
            elif not phrase.isalpha():  # one word may be in any text
                yield _phrase_in_data(path, phrase, score, releases)


def _is_in_both(path: str, releases: Releases) -> bool:
    return releases.new.has(path) and releases.old.has(releases.old_path(path))


def opened_files(failure: Failure, releases: Releases) -> Iterator[Finding]:
    opened = [path for path in releases.changed if path in failure.opened and not is_library(path)]
    opened = [path for path in opened if _is_in_both(path, releases)]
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
        gain = edit.new_code.count(string) - edit.old_code.count(string)
        if edit.old and edit.new and gain:
            reason = f"`{edit.new.name}` has {'gained' if gain > 0 else 'lost'} a use of `{phrase}`"
            yield found_in(edit, score, reason, phrase)


def _diff(path: str, phrase: str, releases: Releases) -> str:
    for _, before, after in releases.contents([path]):
        if b"\0" in before or b"\0" in after or max(len(before), len(after)) > _MOST_BYTES_OF_TEXT:
            return diff_of_bytes(before, after)
        return diff_of_text(releases.old.text(releases.old_path(path)), releases.new.text(path), phrase)
    return ""
