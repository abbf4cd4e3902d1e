"""Finds the function whose parameters changed, when the error is about the arguments of a call."""

from __future__ import annotations

import re
from collections.abc import Iterator

from bisect_deps.evidence.explaining.failure import Failure, identifiers_in
from bisect_deps.evidence.explaining.findings import CERTAIN, LIKELY, STRONG, Finding, found_in
from bisect_deps.evidence.explaining.releases import Edit, Releases

_MOST_FILES = 10
# For example `Client.send() takes 2 positional arguments but 3 were given`.
_BAD_CALL = re.compile(r"(?:(?P<owner>\w+)\.)?(?P<function>\w+)\(\) (?:missing \d|takes |got (?:multiple|some|an ))")


def changed_signatures(failure: Failure, releases: Releases) -> Iterator[Finding]:
    call = _BAD_CALL.search(failure.message)
    if not call:
        return
    heading = f"def {call['function']}("
    names = {*identifiers_in(failure.message), *identifiers_in(failure.last_lines)} - {call["function"]}
    files = releases.contents(path for path in failure.files_of_interest(releases) if path.endswith(".py"))
    ranked = sorted(
        (-sum(f"class {name}".encode() in after for name in names), path)
        for path, _, after in files
        if heading.encode() in after
    )
    for _, path in ranked[:_MOST_FILES]:
        for edit in releases.edits(path, heading):
            if edit.either.short_name == call["function"] and (finding := _finding(edit, call, names, failure)):
                yield finding


def _finding(edit: Edit, call: re.Match[str], names: set[str], failure: Failure) -> Finding | None:
    if not edit.old or not edit.new or edit.old.headings == edit.new.headings:
        return None
    old, new = edit.old.parameters, edit.new.parameters
    differing = [name for name in {**old, **new} if old.get(name, "") != new.get(name, "")]
    named = [name for name in differing if f"'{name}'" in failure.message]
    if "keyword argument" in failure.message and not named:
        return None
    owner = edit.new.owner.rpartition(".")[2]
    is_special = call["function"].startswith("__")  # every class has one of that name
    is_called = f".{call['function']}(" in failure.last_lines and not is_special
    if owner == (call["owner"] or ""):
        score = CERTAIN - 1
    elif owner in names or is_called:  # another package may inherit or override it
        score = STRONG
    elif named or not is_special:
        score = LIKELY
    else:
        return None
    return found_in(edit, score, f"`{edit.new.name}` has other parameters", *(named or differing or ["*", "def "]))
