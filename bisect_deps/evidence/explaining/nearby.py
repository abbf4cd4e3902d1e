"""Ranks the changed code near a failure whose error points at no change, as with a wrong result.

A change counts by how near it is, by the words that it shares with the error and the canary, and by its kind: another
default, a new `raise`, or a deprecation that ended. A word that many of the changes share says little, and so does
one in a large change. Being one of many counts for less than being alone.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from bisect_deps.evidence.explaining.definitions import Kind
from bisect_deps.evidence.explaining.failure import Failure, words_of
from bisect_deps.evidence.explaining.findings import FAINT, STRONG, Finding, found_in
from bisect_deps.evidence.explaining.new_options import only_takes_new_options
from bisect_deps.evidence.explaining.reach import Near, Reach
from bisect_deps.evidence.explaining.releases import Edit, Releases, is_noise

_FOR_BEING_NEAR = 20
_FOR_HAVING_RUN = 10
_FOR_BEING_ALONE = 35  # shared among all the changes
_FOR_SHARED_WORDS = 40
_FOR_ITS_KIND = 10
_FOR_BEING_CALLED = 10  # by the canary itself
_WORDS_OF_A_SMALL_CHANGE = 15
_WEIGHT_OF_NEW_CODE = 0.9
_WEIGHT_OF_MOVED_CODE = 0.5
_WEIGHT_OF_NEW_OPTIONS = 0.5
_FEW_EDITS = 6


def changes_nearby(failure: Failure, releases: Releases) -> Iterator[Finding]:
    edits = {}
    for near in Reach(failure, releases):
        edit = releases.edit(near.path, near.definition.name)
        if edit and near.definition.name != "__all__":
            edits[edit] = near
    words = failure.words.keys() - words_of(" ".join(releases.new.listing.top_modules))
    shared = {edit: (_changed_words(edit) | words_of(edit.either.name)) & words for edit in edits}
    spread = Counter(word for its_words in shared.values() for word in its_words)
    crowd = sum(near.nearness for near in edits.values())
    for edit, near in edits.items():
        overlap = sum(failure.words[word] / spread[word] ** 0.5 for word in shared[edit])
        overlap /= max(len(_changed_words(edit)) / _WORDS_OF_A_SMALL_CHANGE, 1) ** 0.5
        what, focus = _what_changed(edit, failure)
        score = _FOR_BEING_NEAR + _FOR_HAVING_RUN * near.ran + _FOR_BEING_ALONE / max(crowd, 1) ** 0.5
        score += _FOR_SHARED_WORDS * overlap / (overlap + 1) + _FOR_ITS_KIND * bool(focus)
        if edit.old and edit.old.kind is Kind.FUNCTION and edit.old.short_name in failure.canary_names:
            score += _FOR_BEING_CALLED
        score *= near.nearness**0.35
        if not edit.old:
            score *= _WEIGHT_OF_MOVED_CODE if _has_moved(edit, releases) else _WEIGHT_OF_NEW_CODE
        if only_takes_new_options(edit):
            score *= _WEIGHT_OF_NEW_OPTIONS
        reason = f"`{edit.either.name}` {what}, and {_how_near(near)}"
        yield found_in(edit, min(score, STRONG - 1), reason, *focus, *sorted(shared[edit]))


def only_changes(failure: Failure, releases: Releases) -> Iterator[Finding]:
    """Yield the changes of a release that has so few that one of them must be the cause."""
    edits = releases.few_edits
    if not edits or len(edits) > _FEW_EDITS:
        return
    reason = "no other Python code changed" if len(edits) == 1 else f"it is one of only {len(edits)} changes in Python"
    for edit in edits:
        shared = _changed_words(edit) & failure.words.keys()
        yield found_in(edit, FAINT + _FOR_BEING_NEAR / len(edits) + min(len(shared), 5), reason, *sorted(shared))


def _changed_words(edit: Edit) -> set[str]:
    return words_of(" ".join(edit.lost + edit.gained))


def _has_moved(edit: Edit, releases: Releases) -> bool:
    """Whether another file that changed had a function of this name, and has it no more."""
    heading = f"\ndef {edit.either.name}(".encode()
    files = releases.contents(path for path in releases.changed if path.endswith(".py") and not is_noise(path))
    return not edit.either.owner and any(heading in before and heading not in after for _, before, after in files)


def _what_changed(edit: Edit, failure: Failure) -> tuple[str, list[str]]:
    """Return the change in words and, if it is of a kind that often breaks callers, what its line holds."""
    if edit.old and edit.new:
        old, new = edit.old.parameters, edit.new.parameters
        for name, default in old.items():
            # A default that becomes None is mostly worked out in the body, to the same value.
            if default and new.get(name) not in (None, "None", default):
                return f"has another default for `{name}`", [f"{name}=", f"{name}:", f"{name} ="]
    if edit.lost_a_deprecation and not failure.is_silent:  # an old form is mostly refused, and not misread
        return "dropped something deprecated", ["warn", "deprecated"]
    if only_takes_new_options(edit):
        return "takes a new option", []
    is_small = len(_changed_words(edit)) <= 2 * _WORDS_OF_A_SMALL_CHANGE
    if "raise" in edit.gained and is_small and failure.is_silent:  # else the traceback would lead to it
        return "raises in a new place", ["raise "]
    if edit.old and edit.new and edit.new.kind is Kind.VALUE and not _changed_words(edit):  # a number or a switch
        return "has another value", ["="]
    if not edit.old:
        return "is new", []
    return "changed", []


def _how_near(near: Near) -> str:
    if near.ran and near.definition.kind is Kind.FUNCTION:
        return "it ran"
    return "the canary seems to use it"
