"""Every clue, beside the rule that says when it applies. No rule knows any package by name.

To add a clue, declare it here and put `@RULES.rule_for` on a function of the suspect and the evidence. The first
sentence of its docstring is the reason that the user reads, unless `reasons.py` has a wording with the details.
"""

from __future__ import annotations

from bisect_deps.evidence import code_clues, sign_clues
from bisect_deps.evidence.names import libraries_in, modules_in, names_in
from bisect_deps.evidence.programs import is_compiled, programs_of
from bisect_deps.evidence.rules import Rule, Rules
from bisect_deps.evidence.suspects import Evidence, Suspect
from bisect_deps.evidence.symbols import Symbol, SymbolKind, count_symbols, telling_symbol
from bisect_deps.model.clues import Clue
from bisect_deps.model.observations import Stage
from bisect_deps.model.packages import Change

RULES = Rules()
_FIRST_CODE_OF_A_SIGNAL = 128  # as a shell reports it


def find_clues(change: Change, evidence: Evidence) -> set[Clue]:
    """Return the clues that apply to a change."""
    suspect = evidence.suspect(change)
    return {clue for clue, applies in all_rules().items() if applies(suspect, evidence)}


def all_rules() -> dict[Clue, Rule]:
    return RULES | code_clues.RULES | sign_clues.RULES


# Clues in the traceback.

RAISED = Clue("raised", 6, points_at_package=True)


@RULES.rule_for(RAISED)
def _raised(suspect: Suspect, evidence: Evidence) -> bool:
    """It owns a last frame."""
    return suspect.is_among(evidence.failed.raisers)


IN_FRAMES = Clue("in frames", 3)


@RULES.rule_for(IN_FRAMES)
def _in_frames(suspect: Suspect, evidence: Evidence) -> bool:
    """It owns a frame, but no last one."""
    return suspect.is_among(evidence.failed.packages_in_frames) and not _raised(suspect, evidence)


IN_FAILING_LINE = Clue("in failing line", 4)


@RULES.rule_for(IN_FAILING_LINE)
def _in_failing_line(suspect: Suspect, evidence: Evidence) -> bool:
    """The source of a last frame names one of its modules."""
    return any(suspect.owns_any(names_in(frame.line)) for frame in evidence.failed.last_frames)


FEEDS_FAILURE = Clue("feeds failure", 4)


@RULES.rule_for(FEEDS_FAILURE)
def _feeds_failure(suspect: Suspect, evidence: Evidence) -> bool:
    """A failing line uses something that was imported from it, or made with it. The traceback does not show it."""
    if suspect.is_among(evidence.failed.packages_in_frames) or _in_failing_line(suspect, evidence):
        return False
    return suspect.owns_any(evidence.failing_origins)


NEEDED_BY_RAISER = Clue("needed by raiser", 3)


@RULES.rule_for(NEEDED_BY_RAISER)
def _needed_by_raiser(suspect: Suspect, evidence: Evidence) -> bool:
    """The owner of a last frame requires it. A traceback usually ends in the victim."""
    return suspect.is_among(evidence.needed_by_raisers)


# Clues in the error's words.

NAMED = Clue("named", 20, points_at_package=True)


@RULES.rule_for(NAMED)
def _named(suspect: Suspect, evidence: Evidence) -> bool:
    """The error names the package, one of its modules, or one of its shared libraries."""
    failed = evidence.failed
    return (
        suspect.name in failed.words
        or suspect.owns_any(modules_in(failed.message))
        or suspect.ships_any(libraries_in(failed.message))
    )


DEFINES = Clue("defines", 6, points_at_package=True)


@RULES.rule_for(DEFINES)
def _defines(suspect: Suspect, evidence: Evidence) -> bool:
    """It defines the exception, or a class or function that the error is about."""
    if _owns_exception(suspect, evidence) and not _named(suspect, evidence):
        return True
    if not _is_worth_reading(suspect, evidence):
        return False
    terms = evidence.failed.terms
    counts = count_symbols(suspect.after, terms)
    return any(counts[Symbol(SymbolKind.DEFINITION, name)] for name in terms.subjects)


def _owns_exception(suspect: Suspect, evidence: Evidence) -> bool:
    return suspect.owns_any(raised.kind for raised in evidence.failed.chain)


# Clues in the difference between its two releases.

LOST_NAME = Clue("lost name", 30, points_at_package=True)


@RULES.rule_for(LOST_NAME)
def _lost_name(suspect: Suspect, evidence: Evidence) -> bool:
    """Its good files have a name that the error misses more often than its bad files do."""
    symbol = _telling_symbol(suspect, evidence)
    return symbol is not None and symbol.kind is not SymbolKind.PHRASE


NEW_MESSAGE = Clue("new message", 30, points_at_package=True)


@RULES.rule_for(NEW_MESSAGE)
def _new_message(suspect: Suspect, evidence: Evidence) -> bool:
    """Only its bad files hold the error's words, and it has lost no name."""
    symbol = _telling_symbol(suspect, evidence)
    return symbol is not None and symbol.kind is SymbolKind.PHRASE


def _telling_symbol(suspect: Suspect, evidence: Evidence) -> Symbol | None:
    if not _is_worth_reading(suspect, evidence):
        return None
    return telling_symbol(suspect.before, suspect.after, evidence.failed.terms)


def _is_worth_reading(suspect: Suspect, evidence: Evidence) -> bool:
    """Sources can be large, and those that the failed run did not use would only mislead."""
    return not _never_loaded(suspect, evidence) and not _loaded_later(suspect, evidence)


# Clues from outside the failure.

IN_CANARY = Clue("in canary", 3)


@RULES.rule_for(IN_CANARY)
def _in_canary(suspect: Suspect, evidence: Evidence) -> bool:
    """The canary's own code uses it."""
    return suspect.owns_any(evidence.canary_names)


STARTED = Clue("started", 1.5)


@RULES.rule_for(STARTED)
def _started(suspect: Suspect, evidence: Evidence) -> bool:
    """The canary starts one of its programs. That alone says little, since most programs run others' code."""
    return bool(evidence.started_programs_of(suspect))


PROGRAM_FAILED = Clue("program failed", 40)


@RULES.rule_for(PROGRAM_FAILED)
def _program_failed(suspect: Suspect, evidence: Evidence) -> bool:
    """Its program ran, and no traceback or failed test points anywhere else."""
    seen = evidence.failed.observation
    if not seen or seen.stage is not Stage.CANARY or seen.suite or evidence.failed.last_frames:
        return False
    started = evidence.started_programs_of(suspect)
    if not started or not suspect.after:
        return False
    if any(is_compiled(suspect.after, path) for name, path in programs_of(suspect.after).items() if name in started):
        return True
    # A Python program that crashes, hangs or slows down may do so in anything that it loaded.
    return seen.exit_code is not None and 0 < seen.exit_code < _FIRST_CODE_OF_A_SIGNAL


WARNED = Clue("warned", 4)


@RULES.rule_for(WARNED)
def _warned(suspect: Suspect, evidence: Evidence) -> bool:
    """A deprecation warning in the good run involves it."""
    return suspect.owns_any(evidence.warned_names)


# Clues that it was not used.

NEVER_LOADED = Clue("never loaded", 0.03, means_unused=True)


@RULES.rule_for(NEVER_LOADED)
def _never_loaded(suspect: Suspect, evidence: Evidence) -> bool:
    """No run so far has loaded it."""
    return _seems_unused(suspect, evidence) and not _loaded_by_good(suspect, evidence)


LOADED_LATER = Clue("loaded later", 0.08, means_unused=True)


@RULES.rule_for(LOADED_LATER)
def _loaded_later(suspect: Suspect, evidence: Evidence) -> bool:
    """The good run loaded it, and the failed run did not get that far."""
    # Python forgets a module whose import fails, and only a traceback would show that it was this one.
    if not evidence.failed.last_frames:
        return False
    return _seems_unused(suspect, evidence) and _loaded_by_good(suspect, evidence)


def _loaded_by_good(suspect: Suspect, evidence: Evidence) -> bool:
    return suspect.is_among(evidence.good.loaded or ())


def _seems_unused(suspect: Suspect, evidence: Evidence) -> bool:
    """The failed run did not load it, as far as we know, and nothing in the failure says otherwise."""
    if _shows_in_failure(suspect, evidence) or not suspect.is_used_only_by_import:
        return False
    if evidence.good.observation is None:  # GOOD has not run, so nothing tells whether a removed package is missed
        loaded = evidence.failed.loaded
        return loaded is not None and suspect.change.bad is not None and not suspect.is_among(loaded)
    if evidence.good.loaded is None:
        return False
    # The failed run may not have told us, and it cannot load a package that was removed.
    if evidence.failed.loaded is None or suspect.change.bad is None:
        return not _loaded_by_good(suspect, evidence)
    return not suspect.is_among(evidence.failed.loaded)


def _shows_in_failure(suspect: Suspect, evidence: Evidence) -> bool:
    signs = (_raised, _in_frames, _in_failing_line, _named, _owns_exception, _started)
    return any(sign(suspect, evidence) for sign in signs)
