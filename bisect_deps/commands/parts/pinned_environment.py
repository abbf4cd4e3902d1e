"""The environment in which a pin is tested: what its files resolve to, with the pin in force."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from bisect_deps.installs.store import Store
from bisect_deps.model.packages import Key, Mix, Need, Package, Snapshot
from bisect_deps.pins.editor import Editor, Entry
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


def resolve_files(resolver: Resolver, editors: Iterable[Editor]) -> Snapshot:
    """Resolve what the files ask for, unless --env gives the environment."""
    if resolver.options.env:
        return resolver.side(resolver.options.env)
    groups = {None, "dev", *resolver.target.extras, *resolver.target.groups}
    paths = list(resolver.options.requirements)
    lines = []
    constraints = []
    for editor in editors:
        if editor.uv_can_read:
            paths.append(str(editor.path))
        paths += editor.requirement_files()
        for entry in editor.entries():
            if entry.for_builds:
                continue
            if entry.is_constraint:
                constraints.append(str(entry.requirement))
            elif entry.group in groups and not editor.uv_can_read:
                lines.append(str(entry.requirement))
    if not paths and not lines:  # a constraints file on its own
        lines = constraints
    return resolver.resolve(replace(resolver.wanting(paths, lines), constraints=tuple(constraints)), None)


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
