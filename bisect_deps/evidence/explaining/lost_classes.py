"""Finds a missing attribute's cause where the attribute itself has not gone: the object's class is another now."""

from __future__ import annotations

import re
from collections.abc import Iterator

from bisect_deps.evidence.explaining.definitions import Kind
from bisect_deps.evidence.explaining.failure import Failure
from bisect_deps.evidence.explaining.findings import LIKELY, Finding, found_in
from bisect_deps.evidence.explaining.releases import Releases, is_noise

_MOST_OWNERS = 3
_MOST_FILES = 6


def lost_bases(failure: Failure, releases: Releases) -> Iterator[Finding]:
    """Yield the class that the error names, if it has lost a base."""
    homes = {home.rpartition(".")[2] for missing in failure.missing for home in missing.homes}
    for home in sorted(homes):
        for path in _files_with(f"class {home}(", failure, releases):
            edit = releases.edit(path, home)
            if edit and edit.new and _bases(edit.old_code) - _bases(edit.new_code):
                yield found_in(edit, LIKELY + 10, f"`{home}` has lost a base class", f"class {home}")


def lost_owners(failure: Failure, releases: Releases) -> Iterator[Finding]:
    """Yield the imports and class headings that no longer name the class which has the missing method."""
    for missing in failure.missing:
        for owner in _classes_with(missing.name, releases):
            for path in _files_with(owner, failure, releases):
                for edit in releases.edits(path, owner):
                    is_passed_on = edit.new and edit.old and edit.old.kind in (Kind.IMPORT, Kind.CLASS)
                    if is_passed_on and owner in edit.lost:
                        reason = f"`{edit.either.name}` no longer comes from `{owner}`, which has `{missing.name}`"
                        yield found_in(edit, LIKELY + 10, reason, owner)


def _classes_with(method: str, releases: Releases) -> list[str]:
    """Return the old release's classes that define the method, unless there are too many to tell."""
    heading = f"    def {method}(".encode()
    paths = [path for path in releases.old.listing.files if path.endswith(".py") and not is_noise(path)]
    paths = [path for path in paths if heading in (releases.old.data(path) or b"")]
    if len(paths) > _MOST_OWNERS:
        return []
    modules = filter(None, map(releases.old.module, paths))
    return [definition.owner for module in modules for definition in module.named(method) if definition.owner]


def _files_with(text: str, failure: Failure, releases: Releases) -> list[str]:
    paths = [path for path in failure.files_of_interest(releases) if path.endswith(".py")]
    return [path for path, before, _ in releases.contents(paths) if text.encode() in before][:_MOST_FILES]


def _bases(code: str) -> set[str]:
    heading = re.search(r"^class \w+\((.*)\):", code, re.MULTILINE)
    return set(re.findall(r"(\w+)(?:[,\[]|$)", heading[1])) - {"object", "Generic"} if heading else set()
