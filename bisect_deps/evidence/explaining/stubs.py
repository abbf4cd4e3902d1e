"""Finds the declaration that a type checker's error names, and that changed: in a stub, or in typed code."""

from __future__ import annotations

import re
from collections.abc import Iterator

from bisect_deps.evidence.explaining.definitions import Kind
from bisect_deps.evidence.explaining.failure import Failure, identifiers_in
from bisect_deps.evidence.explaining.findings import LIKELY, STRONG, Finding, found_in
from bisect_deps.evidence.explaining.releases import PYTHON_SUFFIXES, Edit, Releases

_QUOTED = re.compile(r'"(?:[\w.]+\.)?(\w+)[\["]')  # Client, in: "lib.Client" or "Client[int]"
_MOST_NAMES = 5
_MOST_FILES = 6


def changed_declarations(failure: Failure, releases: Releases) -> Iterator[Finding]:
    if not failure.is_type_check:
        return
    names = list(dict.fromkeys(_QUOTED.findall(failure.message)))[:_MOST_NAMES]
    paths = [path for path in failure.files_of_interest(releases) if path.endswith(PYTHON_SUFFIXES)]
    for name in names:
        declaration = re.compile(rf"(?:def|class) {name}\b".encode())
        files = [path for path, _, after in releases.contents(paths) if declaration.search(after)]
        for path in files[:_MOST_FILES]:
            for edit in releases.edits(path, name):
                if edit.new and edit.new.kind is not Kind.IMPORT and (score := _score(edit, name, names, failure)):
                    reason = f"the type checker names `{name}`, whose declaration {'changed' if edit.old else 'is new'}"
                    yield found_in(edit, score, reason, *names)


def _score(edit: Edit, name: str, names: list[str], failure: Failure) -> int:
    new = edit.either
    if new.short_name != name or (edit.old and edit.old.headings == new.headings):
        return 0
    if new.kind is Kind.CLASS:
        return LIKELY
    if not new.owner or new.owner in names + identifiers_in(failure.canary_code):
        return STRONG
    return LIKELY - 10
