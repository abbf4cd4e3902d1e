"""Loads the sides that are files or folders, and settles on the Python for which they are read."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache

from packaging.markers import default_environment

from bisect_deps.index.interpreter import Interpreter
from bisect_deps.index.uv import Uv
from bisect_deps.model.events import Listener
from bisect_deps.model.options import Options, names_in
from bisect_deps.model.snapshots import Snapshot
from bisect_deps.sides.kinds import needs_resolving
from bisect_deps.sides.pythons import Pythons, choose_pythons, find_python
from bisect_deps.snapshots.sides import read_side
from bisect_deps.snapshots.target import Target

Reader = Callable[[str, Target], Snapshot]


@dataclass(frozen=True)
class Loaded:
    pythons: Pythons
    snapshots: Mapping[str, Snapshot]  # by the user's word for the side; none for a side that has to be resolved


def target_for(options: Options, pythons_markers: Callable[[], Mapping[str, str]]) -> Target:
    """Describe the environment to which locks are reduced. The markers are asked for only if a lock has any."""

    @cache
    def markers() -> Mapping[str, str]:
        this_machine = {name: str(value) for name, value in default_environment().items()}
        return {**this_machine, **pythons_markers()}

    return Target(
        markers,
        extras=tuple(names_in(*options.extra)),
        groups=tuple(names_in(*options.group)),
        members=tuple(names_in(*options.package)),
        all_extras=options.all_extras,
        all_groups=options.all_groups,
        all_members=options.all_packages,
    )


def load_recorded_sides(
    good: str, bad: str, options: Options, uv: Uv, listener: Listener, read: Reader = read_side
) -> Loaded:
    """Read the sides. Unless the options say otherwise, trials run on the Python that BAD, or else GOOD, records."""
    pythons = choose_pythons(uv, options)
    snapshots, depend_on_python = _read([good, bad], options, pythons.trial, read)
    recorded = [snapshot.facts["Python"] for snapshot in snapshots.values() if "Python" in snapshot.facts]
    if not recorded:
        return Loaded(pythons, snapshots)
    minor = ".".join(recorded[-1].split(".")[:2])
    if minor == pythons.trial.markers["python_version"]:
        return Loaded(pythons, snapshots)

    theirs = None
    note = f"the sides ran on Python {recorded[-1]}, and the trials run on {pythons.trial.version}"
    if not options.python and not options.base_env:
        theirs = find_python(uv, minor)
        note += f"; to test on {minor}, get it with `uv python install {minor}`"
    if not theirs:
        listener.note(note)
        return Loaded(pythons, snapshots)
    if depend_on_python:  # and only then, since a pipe can be read just once
        snapshots, _ = _read([good, bad], options, theirs, read)
    uv.access = uv.access.with_sources(theirs.markers, options)
    return Loaded(Pythons(theirs), snapshots)


def _read(
    sides: Iterable[str], options: Options, python: Interpreter, read: Reader
) -> tuple[dict[str, Snapshot], bool]:
    """Return the snapshots, and whether another Python could give others."""
    consulted = False

    def markers() -> Mapping[str, str]:
        nonlocal consulted
        consulted = True
        return python.markers

    target = target_for(options, markers)
    snapshots = {side: read(side, target) for side in dict.fromkeys(sides) if not needs_resolving(side)}
    return snapshots, consulted
