"""Puts a pin in force in an environment that the files did not resolve to: one from --env, or a build's."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from bisect_deps.installs.store import Store
from bisect_deps.model.packages import Key, Mix, Need, Package
from bisect_deps.pins.editor import Entry
from bisect_deps.search.catalogue import Catalogue
from bisect_deps.search.fitting import fit
from bisect_deps.sides.build_tools import with_build_tools
from bisect_deps.sides.resolving import Resolver


def need_of(entry: Entry) -> Need:
    return Need(entry.name, str(entry.requirement.specifier))


def key_of(entry: Entry, consumer: str | None) -> Key:
    """Return the entry's place in a mix. A build constraint is on a tool that builds the consumer."""
    if entry.for_builds:
        return Key(entry.name, consumer or "")
    return Key(entry.name)


def with_build_tool(mix: Mix, tool: Key, resolver: Resolver, store: Store) -> Mix:
    """Return the mix with the tools that the consumer's build takes today, this one among them."""
    if consumer := mix.named(tool.builds):
        built_today = resolver.releases.with_file_as_of(consumer, resolver.now())
        mix = with_build_tools(mix.having([built_today]), store, resolver.listener)
    if mix.get(tool):
        return mix
    return mix.having([Package(tool.name, "0", builds=tool.builds)])


def with_pins(catalogue: Catalogue, mix: Mix, pins: Sequence[Entry], consumer: str | None) -> Mix | None:
    """Return the mix with the newest releases that the pins allow, or None if it cannot hold them."""
    wishes = {}
    for entry in pins:
        key = key_of(entry, consumer)
        present = mix.get(key)
        blank = Package(key.name, builds=key.builds or None)
        need = need_of(entry)
        if entry.requirement.url:
            wishes[key] = replace(blank, url=entry.requirement.url, version=present.version if present else "")
        elif not need.is_met_by(present):
            allowed = [each.package for each in catalogue.releases(present or blank) if need.is_met_by(each.package)]
            if not allowed:
                return None
            wishes[key] = allowed[-1]
    return fit(catalogue, mix, wishes)
