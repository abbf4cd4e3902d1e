"""Clues in the code that the failed run ran. They need no run of GOOD, only its files.

Nearly every real package runs some changed code as it is imported, so what counts is how near that code was to the
canary's own. A change gets only the clue of its nearest. Where the failure itself points at packages, most of the
canary's calls were only the way there, and so count for much less.
"""

from __future__ import annotations

from bisect_deps.evidence.changed_code import nearest_change
from bisect_deps.evidence.rules import Rules
from bisect_deps.evidence.sign_clues import stacks_point_at_a_package
from bisect_deps.evidence.suspects import Evidence, Suspect
from bisect_deps.model.clues import Clue
from bisect_deps.model.functions import Occasion

RULES = Rules()


CALLED_CHANGED_CODE = Clue("called changed code", 100)


@RULES.rule_for(CALLED_CHANGED_CODE)
def _called_changed_code(suspect: Suspect, evidence: Evidence) -> bool:
    """The canary's own code called one of its functions that changed."""
    return _is_silent(evidence) and _nearest(suspect, evidence) is Occasion.CALLED


REACHED_CHANGED_CODE = Clue("reached changed code", 60)


@RULES.rule_for(REACHED_CHANGED_CODE)
def _reached_changed_code(suspect: Suspect, evidence: Evidence) -> bool:
    """A call in the canary led to one of its functions that changed."""
    return _is_silent(evidence) and _nearest(suspect, evidence) is Occasion.REACHED


CALLED_COMPILED_CODE = Clue("called compiled code", 30)


@RULES.rule_for(CALLED_COMPILED_CODE)
def _called_compiled_code(suspect: Suspect, evidence: Evidence) -> bool:
    """The canary's own code called its compiled code. That cannot be compared, so it counts for less."""
    return _is_silent(evidence) and _nearest(suspect, evidence) is Occasion.COMPILED


RAN_CHANGED_CODE = Clue("ran changed code", 6)


@RULES.rule_for(RAN_CHANGED_CODE)
def _ran_changed_code(suspect: Suspect, evidence: Evidence) -> bool:
    """The canary used code of its that is changed or compiled. This replaces the three above beside a telling error."""
    is_near = _nearest(suspect, evidence) in (Occasion.CALLED, Occasion.REACHED, Occasion.COMPILED)
    return is_near and not _is_silent(evidence)


CHANGED_CODE_AROUND = Clue("changed code around", 3)


@RULES.rule_for(CHANGED_CODE_AROUND)
def _changed_code_around(suspect: Suspect, evidence: Evidence) -> bool:
    """One of its functions that changed ran after imports, but not for the canary's own code."""
    return _nearest(suspect, evidence) is Occasion.LATER


IMPORTED_CHANGED_CODE = Clue("imported changed code", 2)


@RULES.rule_for(IMPORTED_CHANGED_CODE)
def _imported_changed_code(suspect: Suspect, evidence: Evidence) -> bool:
    """Some of its code that changed ran during imports."""
    return _nearest(suspect, evidence) is Occasion.IMPORT


def _nearest(suspect: Suspect, evidence: Evidence) -> Occasion | None:
    if suspect.before is None or suspect.after is None:
        return None
    found = nearest_change(evidence.failed, suspect.before, suspect.after)
    return found.occasion if found else None


def _is_silent(evidence: Evidence) -> bool:
    """No package has a frame in the failure, and it misses no name."""
    if stacks_point_at_a_package(evidence):
        return False
    return not evidence.failed.packages_in_frames and not evidence.failed.terms.missing
