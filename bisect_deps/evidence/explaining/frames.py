"""Finds the changed code in the traceback, or in the stack of a crash or a hang. The innermost counts most."""

from __future__ import annotations

from collections.abc import Iterator

from bisect_deps.evidence.explaining.definitions import Kind
from bisect_deps.evidence.explaining.failure import Failure
from bisect_deps.evidence.explaining.findings import LIKELY, POSSIBLE, STRONG, Finding, found_in
from bisect_deps.evidence.explaining.releases import Edit, Releases, tokens_in

_LOSS_PER_FRAME = 0.92


def changed_frames(failure: Failure, releases: Releases) -> Iterator[Finding]:
    for path, frame, depth in failure.frames_in(releases):
        module = releases.new.module(path) if releases.differs(path) else None
        if not module:
            continue
        for definition in module.at_line(frame.number):
            edit = releases.edit(path, definition.name)
            if not edit:
                continue
            line = module.lines[frame.number - 1].strip()
            weight = _LOSS_PER_FRAME**depth
            if edit.lost_a_deprecation and depth == 0:
                reason = f"the failure is in `{definition.name}`, which dropped something deprecated"
                yield found_in(edit, STRONG - 2, reason, "warn", "deprecated")
            elif _is_new(line, edit):
                score = STRONG - 5 if depth == 0 else LIKELY
                yield found_in(edit, score * weight, "the failure passes through a line that changed", line)
            elif definition.kind in (Kind.FUNCTION, Kind.VALUE):
                reason = f"the failure passes through `{definition.name}`, which changed"
                yield found_in(edit, (POSSIBLE + 5) * weight, reason, *tokens_in(line), *failure.words)


def _is_new(line: str, edit: Edit) -> bool:
    was_there = any(line == old_line.strip() for old_line in edit.old_module.lines)
    return not was_there and not edit.gained.keys().isdisjoint(tokens_in(line))
