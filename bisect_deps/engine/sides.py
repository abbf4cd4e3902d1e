"""Reads the sides that are files or folders, and compares two sides. Installs nothing, and starts nothing heavy."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from functools import cache

from bisect_deps.model.diffs import Diff, Difference, ListedChange
from bisect_deps.model.options import Options
from bisect_deps.model.packages import Mix, Snapshot, align, normalise
from bisect_deps.snapshots.instants import is_instant, parse_release
from bisect_deps.snapshots.sides import read_side
from bisect_deps.snapshots.target import Target


def needs_resolving(side: str) -> bool:
    return is_instant(side) or parse_release(side) is not None


def target_for(options: Options, own_markers: Callable[[], Mapping[str, str]]) -> Target:
    @cache
    def markers() -> Mapping[str, str]:
        from packaging.markers import default_environment

        return {**{name: str(value) for name, value in default_environment().items()}, **own_markers()}

    extras, groups = (
        [normalise(name) for each in names for name in each.split(",")] for names in (options.extra, options.group)
    )
    return Target(markers, tuple(extras), tuple(groups))


def comparable(good: Snapshot, bad: Snapshot) -> tuple[Mix, Mix]:
    """The two sides' mixes, differing only where the sides really do. The project is the same tree in both."""
    old, new = good.mix, bad.mix
    for package in [*new.installed, *old.installed]:
        twins = [old.get(package.key), new.get(package.key)]
        if package.editable and all(twin is None or twin.is_local for twin in twins):
            shared = {package.key: twins[1] or package}
            old, new = old.swap(shared), new.swap(shared)
    return align(old, [new]), new


def unsearched(good: Snapshot, bad: Snapshot) -> list[Difference]:
    found = []
    for what in sorted(good.facts.keys() | bad.facts.keys()):
        old, new = good.facts.get(what), bad.facts.get(what)
        less_exact = (
            what == "Python" and old and new and (f"{old}.".startswith(f"{new}.") or f"{new}.".startswith(f"{old}."))
        )
        if old != new and not less_exact and old and new:
            found.append(Difference(what, old, new))
    if good.conda_packages and bad.conda_packages:
        for name in sorted(good.conda_packages.keys() | bad.conda_packages.keys()):
            old, new = good.conda_packages.get(name), bad.conda_packages.get(name)
            if old != new:
                found.append(Difference(f"conda package {name}", old, new))
    return sorted(found, key=lambda each: each.what)


def compare(good: Snapshot, bad: Snapshot) -> Diff:
    old, new = comparable(good, bad)
    notes = list(dict.fromkeys([*good.notes, *bad.notes]))
    found = Diff([ListedChange.of(change) for change in old.changes_to(new)], unsearched(good, bad), notes)
    if not notes and not any(package.url for package in old.packages | new.packages):
        return found
    from bisect_deps.redaction import Redactor

    return Redactor().everywhere(found)


def diff(good: str, bad: str, options: Options) -> Diff:
    if needs_resolving(good) or needs_resolving(bad):
        from bisect_deps.engine.timeline import resolved_diff

        return resolved_diff(good, bad, options)
    target = target_for(options, lambda: _markers_without_installing(options))
    return compare(read_side(good, target), read_side(bad, target))


def _markers_without_installing(options: Options) -> Mapping[str, str]:
    """A version is enough to reduce a lock, so that Python need not be here."""
    if version := re.fullmatch(r"(?:python)?(3\.\d+)(\.\d+)?", options.python or ""):
        full = version[1] + (version[2] or ".99")
        return {"python_version": version[1], "python_full_version": full, "implementation_version": full}
    if not options.python:
        return {}
    from bisect_deps.engine.bench import Bench

    return Bench(options).interpreter.markers
