"""The environment in which a pin is tested: what its files resolve to, with the pin in force."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from bisect_deps.engine.timeline import Timeline
from bisect_deps.model.packages import Mix, Need, Package, Snapshot
from bisect_deps.pins.editor import Editor, Entry
from bisect_deps.search.catalogue import Catalogue
from bisect_deps.search.fitting import Fitting
from bisect_deps.search.graph import satisfies
from bisect_deps.search.requests import Steps


def need_of(entry: Entry) -> Need:
    return Need(entry.name, str(entry.requirement.specifier))


def resolve(timeline: Timeline, editors: Iterable[Editor]) -> Snapshot:
    if timeline.options.env:
        return timeline.side(timeline.options.env)
    groups = {None, "dev", *timeline.target.extras, *timeline.target.groups}
    paths, lines, constraints = list(timeline.options.requirements), [], []
    for editor in editors:
        entries = [entry for entry in editor.entries() if not entry.for_builds]
        asked = [entry for entry in entries if not entry.is_constraint and entry.group in groups]
        constraints += [str(entry.requirement) for entry in entries if entry.is_constraint]
        if editor.uv_can_read:
            paths.append(str(editor.path))  # uv also follows its includes and index lines
        else:
            lines += [str(entry.requirement) for entry in asked]
        paths += editor.requirement_files()
    wanted = timeline.wanting(paths, lines if paths or lines else constraints)
    return timeline.resolve(replace(wanted, constraints=tuple(constraints)), None)


def with_build_tool(timeline: Timeline, mix: Mix, consumer: str, tool: str) -> Mix:
    """The mix with the tools that the consumer's build takes today, this one among them."""
    if package := mix.get(consumer):
        mix = timeline.with_tools(mix.swap({consumer: timeline.bench.releases.dated(package, timeline.now())}))
    absent = Package(tool, "0", builds=consumer)
    return mix if mix.get(absent.key) else mix.swap({absent.key: absent})


def with_pins(catalogue: Catalogue, mix: Mix, pins: Sequence[Entry], consumer: str | None) -> Steps[Mix | None]:
    wishes: dict[str, Package | None] = {}
    for entry in pins:
        blank = Package(entry.name, builds=consumer if entry.for_builds else None)
        present = mix.get(blank.key)
        if entry.requirement.url:
            wishes[blank.key] = replace(blank, url=entry.requirement.url, version=present.version if present else "")
        elif not satisfies(present, need_of(entry)):
            releases = yield from catalogue.releases(present or blank)
            wishes[blank.key] = next(
                (each.package for each in reversed(releases) if satisfies(each.package, need_of(entry))), None
            )
            if not wishes[blank.key]:
                return None
    return (yield from Fitting(catalogue).fit(mix, wishes))
