"""Ranks the changed code near a failure whose error points at no change, as with a wrong result.

A change counts by how near it is, by the words that it shares with the error and the canary, and by its kind: another
default or a new `raise`. A word that many of the changes share says little, and so does being one of many.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from bisect_deps.evidence.explaining.definitions import Kind
from bisect_deps.evidence.explaining.failure import Failure, words_of
from bisect_deps.evidence.explaining.findings import STRONG, Finding, found_in
from bisect_deps.evidence.explaining.reach import Near, Reach
from bisect_deps.evidence.explaining.releases import Edit, Releases

_FOR_BEING_NEAR = 28
_FOR_HAVING_RUN = 6
_FOR_BEING_ALONE = 30  # shared among all the changes
_FOR_SHARED_WORDS = 30
_FOR_ITS_KIND = 10


def changes_nearby(failure: Failure, releases: Releases) -> Iterator[Finding]:
    edits = {}
    for near in Reach(failure, releases):
        edit = releases.edit(near.path, near.definition.name)
        if edit and near.definition.name != "__all__":
            edits[edit] = near
    shared = {edit: _changed_words(edit) & failure.words.keys() for edit in edits}
    in_name = {edit: words_of(edit.either.name) & failure.words.keys() for edit in edits}
    spread = Counter(word for edit in edits for word in shared[edit] | in_name[edit])
    crowd = sum(near.nearness for near in edits.values())
    for edit, near in edits.items():
        overlap = sum(failure.words[word] / spread[word] ** 0.5 for word in shared[edit] | in_name[edit])
        score = _FOR_BEING_NEAR + _FOR_HAVING_RUN * near.ran + _FOR_BEING_ALONE / max(crowd, 1) ** 0.5
        score += _FOR_SHARED_WORDS * overlap / (overlap + 1)
        what, focus = _what_changed(edit)
        if focus:
            score += _FOR_ITS_KIND
        if not edit.old:  # the change that calls it is the one to see
            score *= 0.85
        reason = f"`{edit.either.name}` {what}, and {_how_near(near)}"
        yield found_in(edit, min(score * near.nearness**0.5, STRONG - 1), reason, *focus, *sorted(shared[edit]))


def _changed_words(edit: Edit) -> set[str]:
    return words_of(" ".join(edit.lost + edit.gained))


def _what_changed(edit: Edit) -> tuple[str, list[str]]:
    """Return the change in words and, if it is of a kind that often breaks callers, what its line holds."""
    if edit.old and edit.new:
        old, new = edit.old.parameters, edit.new.parameters
        for name, default in old.items():
            if default and new.get(name) and new[name] != default:
                return f"has another default for `{name}`", [f"{name}=", f"{name}:", f"{name} ="]
    if "raise" in edit.gained:
        return "raises in a new place", ["raise "]
    if not edit.old:
        return "is new", []
    return "changed", []


def _how_near(near: Near) -> str:
    if near.ran and near.definition.kind is Kind.FUNCTION:
        return "it ran"
    return "the canary's code leads to it"
