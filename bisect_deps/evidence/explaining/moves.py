"""Finds where a lost name is now. Only one clear candidate counts.

That is the same definition in another module, the same body under another name, a keyword that stands in the old one's
place or that its warning named, or an attribute that is given the same value.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from difflib import SequenceMatcher

from bisect_deps.evidence.explaining.definitions import Definition, Kind
from bisect_deps.evidence.explaining.findings import Finding
from bisect_deps.evidence.explaining.releases import Edit, Releases, is_noise, module_name, tokens_in
from bisect_deps.model.explanations import Moved

_QUOTED = re.compile(r"""['"`](\w+)['"`]""")
_MOST_FILES = 8
_MOST_TOKENS_COMPARED = 600
_FEWEST_TOKENS_OF_A_BODY = 6  # a shorter one may be the same by chance
_ALIKE = 0.7


def move_of(loss: Finding, releases: Releases, deprecation: str) -> Moved | None:
    edit, name = loss.edit, loss.missing
    if not edit:  # a module, or a symbol of a library
        places = set(_new_modules(loss.path, releases))
    elif edit.new:
        places = set(_new_keywords(edit, name, deprecation)) | set(_new_attributes(edit, name))
    else:
        places = set(_new_names(edit, releases)) or set(_new_homes(edit, releases))
    if len(places) == 1:
        return Moved(name, places.pop())
    return None


def _new_modules(path: str, releases: Releases) -> Iterator[str]:
    if releases.new.has(path) or not path.endswith(".py"):
        return
    before = releases.old.data(path) or b""
    for came in releases.changed:
        if came.endswith(".py") and not releases.old.has(came) and not is_noise(came):
            after = releases.new.data(came) or b""
            is_edited_namesake = releases.old_path(came) == path and _mostly_kept(before.split(), after.split())
            if before.strip() and (before == after or is_edited_namesake):
                yield module_name(came)


def _mostly_kept(before: Collection[bytes], after: Collection[bytes]) -> bool:
    return len(set(before) & set(after)) >= _ALIKE * len(set(before))


def _new_keywords(edit: Edit, name: str, deprecation: str) -> Iterator[str]:
    assert edit.old and edit.new
    old, new = list(edit.old.parameters), list(edit.new.parameters)
    if name not in old:
        return
    yield from set(new).intersection(_QUOTED.findall(deprecation))
    is_stored = f".{name} = {name}" in edit.old.code  # then any other setting in its place would give the same code
    for came in set(new) - set(old):
        is_respelt = new.index(came) == old.index(name) and SequenceMatcher(None, name, came).ratio() >= _ALIKE
        if is_respelt or (not is_stored and _renamed(edit.old.code, name, came) == edit.new.code):
            yield came


def _new_attributes(edit: Edit, name: str) -> Iterator[str]:
    for value in re.findall(rf"\.{re.escape(name)} = (.*)", edit.old_code):
        for came in re.findall(rf"\.(\w+) = {re.escape(value)}$", edit.new_code, re.MULTILINE):
            if f".{came} = " not in edit.old_code and (len(value) > len("False") or name.strip("_") in came):
                yield came


def _new_names(edit: Edit, releases: Releases) -> Iterator[str]:
    """Yield the new definitions beside the lost one that have its body."""
    old = edit.either
    for new in edit.new_module.members(old.owner):
        if new.name in edit.old_module.definitions or new.kind is not old.kind or old.kind is Kind.IMPORT:
            continue
        before = "\n".join(each.code for each in [old, *edit.old_module.members(old.name)])
        after = "\n".join(each.code for each in [new, *edit.new_module.members(new.name)])
        is_distinct = len(tokens_in(before)) >= _FEWEST_TOKENS_OF_A_BODY or old.short_name.strip("_") in new.name
        if is_distinct and _renamed(before, old.short_name, new.short_name) == after:
            yield f"{module_name(edit.path)}.{new.name}"


def _new_homes(edit: Edit, releases: Releases) -> Iterator[str]:
    """Yield the other modules that define the name as the old release did."""
    old = edit.either
    name = re.escape(old.name.encode())
    defines = re.compile(rb"%b(?:(?<=def %b)|(?<=class %b)|(?<=\n%b)(?= ?[:=]))\b" % (name, name, name, name))
    # A name that was only imported may be in a module that has not changed.
    paths = releases.new.listing.files if old.kind is Kind.IMPORT else releases.changed
    paths = [path for path in paths if path.endswith(".py") and not is_noise(path)]
    for path in [path for path in paths if defines.search(b"\n" + (releases.new.data(path) or b""))][:_MOST_FILES]:
        module = releases.new.module(path)
        new = module.definitions.get(old.name) if module else None
        if new and new.kind is not Kind.IMPORT and (old.kind is Kind.IMPORT or _are_alike(old, new)):
            yield f"{module_name(path)}.{old.name}"


def _are_alike(old: Definition, new: Definition) -> bool:
    before, after = tokens_in(old.code)[:_MOST_TOKENS_COMPARED], tokens_in(new.code)[:_MOST_TOKENS_COMPARED]
    return SequenceMatcher(None, before, after).ratio() >= _ALIKE


def _renamed(code: str, name: str, new_name: str) -> str:
    return re.sub(rf"\b{re.escape(name)}\b", new_name, code)
