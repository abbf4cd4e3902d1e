"""How a package gets into BAD, read from the requirements of BAD's own packages."""

from __future__ import annotations

from collections import defaultdict

from bisect_deps.model.packages import Key
from bisect_deps.pins.editor import Arrival
from bisect_deps.search.catalogue import Catalogue


def arrival_of(key: Key, catalogue: Catalogue) -> Arrival:
    bad = catalogue.problem.sides.bad
    if key.builds:
        built = bad.named(key.builds)
        return Arrival(key.name, for_builds=True, builds_project=built.path if built and built.is_local else None)
    if not bad.get(key):
        return Arrival(key.name, is_missing=True)
    catalogue.learn(bad.installed)
    requirers = defaultdict(set)
    for package in bad.installed:
        for need in catalogue.needs(package):
            requirers[need.name].add(package.name)
    found: set[str] = set()
    queue = [key.name]
    while queue:
        new = requirers[queue.pop()] - found
        found |= new
        queue += new
    return Arrival(key.name, frozenset(found - {key.name}))
