"""Lists what changed between two sides. It installs nothing."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timezone

from bisect_deps.model.diffs import Diff, ListedChange
from bisect_deps.model.options import Options
from bisect_deps.model.snapshots import Snapshot
from bisect_deps.redaction import Redactor
from bisect_deps.sides.comparing import comparable, unsearched
from bisect_deps.sides.finding.choosing import choices
from bisect_deps.sides.kinds import needs_resolving
from bisect_deps.sides.loading import target_for
from bisect_deps.sides.pythons import choose_pythons
from bisect_deps.snapshots.ci.pairing import Pair, paired

_PYTHON_VERSION = re.compile(r"(?:python)?(?P<minor>3\.\d+)(?P<patch>\.\d+)?")  # 3.12 or python3.12.1
_LATEST_PATCH = ".99"


def diff(good: str | None, bad: str | None, options: Options) -> Diff:
    choice = choices(good, bad, options)[0]
    with paired(choice.good, choice.bad) as pair:
        found = _diff(pair, choice.options)
    if not choice.notes:
        return found
    return replace(found, notes=[*map(Redactor(), choice.notes), *found.notes])


def _diff(pair: Pair, options: Options) -> Diff:
    if needs_resolving(pair.good) or needs_resolving(pair.bad):
        return _resolved_diff(pair, options)
    target = target_for(options, lambda: _pythons_markers(options))
    return _compare(pair.read(pair.good, target), pair.read(pair.bad, target))


def _resolved_diff(pair: Pair, options: Options) -> Diff:
    from bisect_deps.commands.parts.invocation import invoked, open_resolver  # which import httpx

    with invoked(options, None) as invocation:
        python = choose_pythons(invocation.uv, options).trial
        resolver = open_resolver(
            replace(invocation, sides=(pair.good, pair.bad)), python, lambda: datetime.now(timezone.utc)
        )

        def snapshot_of(side: str) -> Snapshot:
            if side in pair.jobs:
                return pair.read(side, resolver.target)
            return resolver.side(side)

        return _compare(snapshot_of(pair.good), snapshot_of(pair.bad), invocation.announcer.notes)


def _pythons_markers(options: Options) -> Mapping[str, str]:
    """Return the markers of --python. A version is enough to reduce a lock, so that Python need not be here."""
    if not options.python:
        return {}
    if version := _PYTHON_VERSION.fullmatch(options.python):
        full = version["minor"] + (version["patch"] or _LATEST_PATCH)
        return {"python_version": version["minor"], "python_full_version": full, "implementation_version": full}
    from bisect_deps.commands.parts.invocation import invoked  # which imports httpx

    with invoked(options, None) as invocation:
        return choose_pythons(invocation.uv, options).trial.markers


def _compare(good: Snapshot, bad: Snapshot, more_notes: Sequence[str] = ()) -> Diff:
    sides = comparable(good, bad)
    notes = list(dict.fromkeys([*good.notes, *bad.notes, *more_notes]))
    found = Diff([ListedChange.of(change) for change in sides.changes], unsearched(good, bad), notes)
    may_hold_secrets = notes or any(package.url for package in sides.good.packages | sides.bad.packages)
    if may_hold_secrets:
        return Redactor().everywhere(found)
    return found
