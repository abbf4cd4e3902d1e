"""Reads a resolution as moves from BAD. Packages that the files do not reach stay as they are."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache

from bisect_deps.index.resolving import Wanted, compile_lock
from bisect_deps.model.packages import Change, Key, Mix, Package
from bisect_deps.model.releases import release_of
from bisect_deps.pins.checking.checker import Checker, Resolution
from bisect_deps.pins.edits import Edits
from bisect_deps.pins.survey import entries_for
from bisect_deps.search.catalogue import Catalogue
from bisect_deps.snapshots.resolution import read_resolution


def mix_resolved_to(
    resolution: Resolution, tested: Sequence[Change], catalogue: Catalogue, unedited: Callable[[], Resolution | None]
) -> Mix:
    """Return BAD with the resolution's moves. `tested` holds the moves that the search made, in their spelling."""
    bad = catalogue.problem.sides.bad
    unedited = cache(unedited)

    def comes_with_the_edit(name: str) -> bool:
        # If the unedited files have it too, then BAD left it out on purpose, as with a group that CI skips.
        before = unedited()
        return before is None or name not in before.packages

    wishes = {move.key: move.good for move in tested if not move.key.builds}
    moves = {key: wish for key, wish in wishes.items() if wish is None and key.name not in resolution.packages}
    mix = bad.swap(moves)
    for name, resolved in resolution.packages.items():
        in_bad, wish = bad.named(name), wishes.get(Key(name))
        if resolved.is_local or (in_bad and in_bad.is_local) or name in catalogue.problem.held:
            continue
        if wish and _is_same_release(resolved, wish):
            mix = mix.having([wish])
        elif in_bad and not _is_same_release(resolved, in_bad):
            mix = mix.having([_as_the_search_spells(resolved, in_bad, catalogue)])
        elif not in_bad and (wish or comes_with_the_edit(name)):
            mix = mix.having([_as_the_search_spells(resolved, wish or resolved, catalogue)])
    return mix


def build_tools_resolved_to(
    edits: Edits, tested: Sequence[Change], catalogue: Catalogue, checker: Checker
) -> list[Package]:
    """Return the release that each limited build tool's constraints resolve to. Raise Unresolvable if there is none."""
    tools = []
    for move in tested:
        if not move.key.builds or not move.good:
            continue
        name = move.key.name
        entries = [entry for editor in edits.opened for entry in entries_for(editor, name, for_builds=True)]
        wanted = Wanted(lines=(name, *(str(entry.requirement) for entry in entries)), indexes=move.good.indexes)
        resolution = read_resolution(compile_lock(checker.uv, checker.python, wanted, None), checker.target)
        resolved = next(each.package for each in resolution if each.package.name == name)
        tools.append(_as_the_search_spells(resolved, move.good, catalogue))
    return tools


def _as_the_search_spells(resolved: Package, like: Package, catalogue: Catalogue) -> Package:
    """Spell a release so that a mix which the search has run is known again."""
    if resolved.url:
        return resolved
    release = release_of(catalogue.releases(like), resolved)
    return release.package if release else like.at(resolved.version)


def _is_same_release(resolved: Package, known: Package) -> bool:
    """Whether the versions agree. A resolver may not see the index that a local version such as +cu128 came from."""
    if known.url and resolved.url:
        return resolved.url == known.url or not resolved.url.startswith("git+")
    ours, theirs = resolved.parsed_version, known.parsed_version
    if ours is None or theirs is None:
        return True
    return ours == theirs or (not ours.local and ours.public == theirs.public)
