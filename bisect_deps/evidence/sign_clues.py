"""The clues for a failure that says nothing: stacks, opened files and plugins."""

from __future__ import annotations

from collections.abc import Iterable

from bisect_deps.evidence import signs
from bisect_deps.evidence.failures import Frame
from bisect_deps.evidence.names import names_in
from bisect_deps.evidence.rules import Rules
from bisect_deps.evidence.suspects import Evidence, Suspect
from bisect_deps.model.clues import Clue

RULES = Rules()


# Clues in the stacks. A traceback tends to end in the victim, but a crash or a hang tends to be its owner's fault.

STOPPED_IN = Clue("stopped in", 80, points_at_package=True)


@RULES.rule_for(STOPPED_IN)
def _stopped_in(suspect: Suspect, evidence: Evidence) -> bool:
    """Python crashed or hung in its code."""
    return suspect.is_among(_owners(signs.stopped_frames(evidence), evidence))


STOPPED_AT_CALL = Clue("stopped at call", 60)


@RULES.rule_for(STOPPED_AT_CALL)
def _stopped_at_call(suspect: Suspect, evidence: Evidence) -> bool:
    """Python crashed or hung on a line that uses it. Native code has no frame of its own."""
    is_used = any(suspect.owns_any(names_in(frame.line)) for frame in signs.stopped_frames(evidence))
    return is_used and not _stopped_in(suspect, evidence)


IN_STACKS = Clue("in stacks", 4)


@RULES.rule_for(IN_STACKS)
def _in_stacks(suspect: Suspect, evidence: Evidence) -> bool:
    """Its code was on a thread's stack at the crash or the hang."""
    is_on_a_stack = suspect.is_among(_owners(signs.stacked_frames(evidence), evidence))
    return is_on_a_stack and not _stopped_in(suspect, evidence)


NEEDED_WHERE_STOPPED = Clue("needed where stopped", 4)


@RULES.rule_for(NEEDED_WHERE_STOPPED)
def _needed_where_stopped(suspect: Suspect, evidence: Evidence) -> bool:
    """Python crashed or hung in a package that requires it."""
    owners = _owners(signs.stopped_frames(evidence), evidence)
    return any(suspect.is_among(set(evidence.requirements_of(owner))) for owner in owners)


def stacks_point_at_a_package(evidence: Evidence) -> bool:
    """Whether Python stopped in a package's code, or on a line that uses one. Such a failure is not silent."""
    frames = signs.stopped_frames(evidence)
    used = {name.partition(".")[0] for frame in frames for name in names_in(frame.line)}
    listings = evidence.failed.listings.values()
    return bool(_owners(frames, evidence)) or any(name in listing.modules for listing in listings for name in used)


def _owners(frames: Iterable[Frame], evidence: Evidence) -> set[str]:
    files = [evidence.failed.package_file(Frame(file)) for file in {frame.file for frame in frames}]
    return {file.package for file in files if file}


# Clues in the files that were opened.

CHANGED_DATA = Clue("changed data", 4)


@RULES.rule_for(CHANGED_DATA)
def _changed_data(suspect: Suspect, evidence: Evidence) -> bool:
    """The run opened one of its data files, which differs between the sides."""
    return any(signs.changed_data(suspect, evidence))


CHANGED_PHRASE = Clue("changed phrase", 20)


@RULES.rule_for(CHANGED_PHRASE)
def _changed_phrase(suspect: Suspect, evidence: Evidence) -> bool:
    """Words that the error or the canary quotes are in one of its opened data files, on one side only."""
    return signs.changed_phrase(suspect, evidence) is not None


CHANGED_LIBRARY = Clue("changed library", 2)


@RULES.rule_for(CHANGED_LIBRARY)
def _changed_library(suspect: Suspect, evidence: Evidence) -> bool:
    """The run loaded one of its shared libraries, which differs between the sides. Most do, so that says little."""
    return not evidence.failed.last_frames and any(signs.changed_libraries(suspect, evidence))


# Clues in the entry points.

PLUGIN = Clue("plugin", 3)


@RULES.rule_for(PLUGIN)
def _plugin(suspect: Suspect, evidence: Evidence) -> bool:
    """It was loaded as a plugin, through an entry point."""
    return signs.loaded_plugin(suspect, evidence) is not None
