"""Finds where the name that the error misses went from: a module, a definition, a keyword or an attribute.

A loss counts most in the module, class or function that the error names. A namesake elsewhere counts for little.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from functools import partial

from bisect_deps.evidence.explaining.definitions import Kind
from bisect_deps.evidence.explaining.diffs import diff_of_lost_module, diff_of_names, diff_of_text
from bisect_deps.evidence.explaining.failure import Failure, Missing, identifiers_in
from bisect_deps.evidence.explaining.findings import CERTAIN, FAINT, LIKELY, POSSIBLE, STRONG, Finding, found_in
from bisect_deps.evidence.explaining.releases import PYTHON_SUFFIXES, Edit, Releases, is_library, module_name
from bisect_deps.evidence.symbols import count_mentions

_MOST_FILES = 12
_DECLARATIONS = (".pyx", ".pxd", ".pxi", ".h", ".hpp", ".cuh")


def lost_modules(failure: Failure, releases: Releases) -> Iterator[Finding]:
    old, new = releases.old.listing.modules, releases.new.listing.modules
    for missing in failure.missing:
        for name in (missing.name, *(f"{home}.{missing.name}" for home in missing.homes)):
            inside = [path for module, path in old.items() if f"{module}.".startswith(f"{name}.")]
            if inside and not any(f"{module}.".startswith(f"{name}.") for module in new):
                path = old.get(name, inside[0])
                diff = partial(_diff_of_lost_file, releases, path)
                yield Finding(path, CERTAIN + 1, f"the module `{name}` is gone", diff, missing=name)


def _diff_of_lost_file(releases: Releases, path: str) -> str:
    module = releases.old.module(path)
    return (diff_of_lost_module(module) if module else "") or diff_of_names([path], [], "files")


def lost_names(failure: Failure, releases: Releases) -> Iterator[Finding]:
    paths = [path for path in failure.files_of_interest(releases) if path.endswith(PYTHON_SUFFIXES + _DECLARATIONS)]
    for missing in failure.missing:
        if "." in missing.name and "No module named" in failure.message:
            continue
        missing = Missing(missing.name.rpartition(".")[2], missing.homes)
        for path in _most_likely_files(missing, releases, paths):
            if releases.old.module(releases.old_path(path)) and releases.new.module(path):
                findings = [_loss_in(edit, missing, failure) for edit in releases.edits(path, missing.name)]
                yield from (finding for finding in findings if finding and _counts(path, failure, releases))
            elif finding := _loss_in_text(path, missing, releases):
                yield finding


def _most_likely_files(missing: Missing, releases: Releases, paths: list[str]) -> list[str]:
    name = missing.name.encode()
    ranked = []
    for path, before, after in releases.contents(paths):
        if mentions := count_mentions(name, before):
            is_named = any(_is_in_module(path, home) or f"class {home}".encode() in before for home in missing.homes)
            ranked.append((not is_named, count_mentions(name, after) - mentions, path))
    return [path for _, _, path in sorted(ranked)[:_MOST_FILES]]


def _counts(path: str, failure: Failure, releases: Releases) -> bool:
    """Whether a loss in this file matters. In a stub it does to a type checker, or for want of a compiled source."""
    if failure.is_type_check or not path.endswith(".pyi"):
        return True
    return is_library(releases.old.listing.modules.get(module_name(path), ""))


def _loss_in(edit: Edit, missing: Missing, failure: Failure) -> Finding | None:
    old, new, name = edit.old, edit.new, missing.name
    if not old:
        return None
    is_home = _is_home(edit, missing, failure)
    found = partial(found_in, edit, missing=name)
    if "keyword argument" in failure.message.lower():
        if name in old.parameters and new and name not in new.parameters:
            return found(CERTAIN if is_home else POSSIBLE, f"`{old.name}` no longer takes `{name}`", name)
    elif old.short_name == name and not new:
        if old.kind is Kind.IMPORT:
            is_named = module_name(edit.path) in missing.homes
            return found(STRONG, f"`{name}` is no longer imported here", name) if is_named else None
        return found(CERTAIN if is_home else LIKELY - 5, f"`{old.name}` is gone", f" {name}", f"{name} =")
    if name not in edit.lost or name in identifiers_in(edit.new_code):
        return None
    if re.search(rf"\.{name} = ", old.code):
        return found(STRONG + 5 if is_home else POSSIBLE + 5, f"`{old.name}` no longer sets `{name}`", f".{name} =")
    if any(isinstance(node, ast.Constant) and node.value == name for node in old.walk()):
        score = STRONG if is_home and old.name != "__all__" else POSSIBLE
        return found(score, f"`{old.name}` no longer provides `{name}`", f'"{name}"', f"'{name}'")
    return None


def _is_home(edit: Edit, missing: Missing, failure: Failure) -> bool:
    """Whether the edit is in what the error names as the place of the missing name."""
    definition = edit.either
    owner = definition.owner.rpartition(".")[2]
    for home in missing.homes:
        if home == "__init__":  # before Python 3.10, the error leaves out the class
            if definition.short_name == home and owner in identifiers_in(failure.last_lines):
                return True
        elif home in (definition.name, definition.short_name, owner):
            return True
    if owner:
        return False
    return not missing.homes or any(_is_in_module(edit.path, home) for home in missing.homes)


def _is_in_module(path: str, module: str) -> bool:
    return f"{module_name(path)}.".startswith(f"{module}.")


def _loss_in_text(path: str, missing: Missing, releases: Releases) -> Finding | None:
    """Go by the word alone, in a header, in Cython, or in Python that cannot be parsed."""
    before, after = releases.old.text(releases.old_path(path)), releases.new.text(path)
    if count_mentions(missing.name.encode(), after.encode()):
        return None
    is_source = path.endswith((*PYTHON_SUFFIXES, ".pyx"))  # a header is no module
    is_home = any(_is_class_in(before, home) or (is_source and _is_in_module(path, home)) for home in missing.homes)
    if missing.homes and not is_home:
        return None
    diff = partial(diff_of_text, before, after, missing.name)
    return Finding(path, LIKELY if is_home else FAINT, f"`{missing.name}` is gone", diff, missing=missing.name)


def _is_class_in(text: str, home: str) -> bool:
    name = re.escape(home.rpartition(".")[2])
    return re.search(rf"\b(?:class|struct|enum) {name}\b", text) is not None
