"""Puts clues into words that a person can check against the failure and the releases' files."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable

from bisect_deps.evidence import clues
from bisect_deps.evidence.failures import Frame
from bisect_deps.evidence.names import libraries_in, modules_in, names_in
from bisect_deps.evidence.suspects import Evidence, Suspect
from bisect_deps.evidence.symbols import Symbol, SymbolKind, count_symbols, telling_symbol
from bisect_deps.model.clues import Clue

Wording = Callable[[Suspect, Evidence], str]
WORDINGS: dict[Clue, Wording] = {}


def reasons_for(suspect: Suspect, evidence: Evidence, found: Iterable[Clue]) -> list[str]:
    """Return a reason for each clue, the strongest first."""
    ordered = sorted(found, key=lambda clue: (-clue.factor, clue.name))
    return [_reason(clue, suspect, evidence) for clue in ordered]


def _reason(clue: Clue, suspect: Suspect, evidence: Evidence) -> str:
    """A clue with no wording of its own is told by the first line of its rule's docstring, or else by its name."""
    if clue in WORDINGS:
        return WORDINGS[clue](suspect, evidence)
    description = clue.name
    if rule := clues.all_rules().get(clue):
        description = inspect.getdoc(rule) or clue.name
    sentence = description.splitlines()[0].split(". ")[0].removesuffix(".")
    return sentence[0].lower() + sentence[1:]


def wording_for(*kinds: Clue) -> Callable[[Wording], Wording]:
    """Enter the decorated function in `WORDINGS`. It is called only where the clue applies."""

    def enter(wording: Wording) -> Wording:
        WORDINGS.update(dict.fromkeys(kinds, wording))
        return wording

    return enter


@wording_for(clues.RAISED)
def _raised(suspect: Suspect, evidence: Evidence) -> str:
    return f"the traceback ends in its file {_last_own_place(suspect, evidence, evidence.failed.last_frames)}"


@wording_for(clues.IN_FRAMES)
def _in_frames(suspect: Suspect, evidence: Evidence) -> str:
    frames = [frame for raised in evidence.failed.chain for frame in raised.frames]
    return f"the traceback passes through its file {_last_own_place(suspect, evidence, frames)}"


@wording_for(clues.IN_FAILING_LINE)
def _in_failing_line(suspect: Suspect, evidence: Evidence) -> str:
    line = next(frame.line for frame in evidence.failed.last_frames if suspect.owns_any(names_in(frame.line)))
    return f"the failing line uses it: `{line}`"


@wording_for(clues.FEEDS_FAILURE)
def _feeds_failure(suspect: Suspect, evidence: Evidence) -> str:
    name = min(name for name in evidence.failing_origins if suspect.owns_any([name]))
    return f"a line in the traceback takes a value from `{name}`"


@wording_for(clues.NEEDED_BY_RAISER)
def _needed_by_raiser(suspect: Suspect, evidence: Evidence) -> str:
    raiser = min(name for name in evidence.failed.raisers if suspect.name in evidence.requirements_of(name))
    return f"the traceback ends in {raiser}, which requires it"


@wording_for(clues.NAMED)
def _named(suspect: Suspect, evidence: Evidence) -> str:
    message = evidence.failed.message
    own = [name for name in modules_in(message) if suspect.owns_any([name])]
    own += [name for name in libraries_in(message) if suspect.ships_any([name])]
    return f"the error names `{min(own, default=suspect.name)}`"


@wording_for(clues.DEFINES)
def _defines(suspect: Suspect, evidence: Evidence) -> str:
    for raised in evidence.failed.chain:
        if suspect.owns_any([raised.kind]):
            return f"it defines the exception `{raised.kind}`"
    terms = evidence.failed.terms
    counts = count_symbols(suspect.after, terms)
    name = next(name for name in terms.subjects if counts[Symbol(SymbolKind.DEFINITION, name)])
    return f"it defines `{name}`, which the error is about"


@wording_for(clues.LOST_NAME, clues.NEW_MESSAGE)
def _changed_symbol(suspect: Suspect, evidence: Evidence) -> str:
    terms = evidence.failed.terms
    symbol = telling_symbol(suspect.before, suspect.after, terms)
    assert symbol, "the clue applies"
    good, bad = suspect.change.good, suspect.change.bad
    if not bad:
        return f"{suspect.name} is gone, and with it `{symbol.text}`{_used_by(symbol, evidence)}"
    release = f"{suspect.name} {bad.label}"
    if symbol.kind is SymbolKind.PHRASE:
        words = f'{release} holds the error\'s words "{symbol.text}"'
        if good:
            words += f", and {good.label} does not"
        return words
    before, after = count_symbols(suspect.before, terms)[symbol], count_symbols(suspect.after, terms)[symbol]
    if symbol.kind is SymbolKind.MODULE:
        loss = f"no longer has the module `{symbol.text}`"
    elif symbol.kind is SymbolKind.DEFINITION and after:
        loss = f"keeps {after} of {before} definitions of `{symbol.text}`"
    elif symbol.kind is SymbolKind.DEFINITION:
        loss = f"no longer defines `{symbol.text}`"
    elif symbol.kind is SymbolKind.MEMBER:
        loss = f"seems to have lost `{symbol.text}`"
    elif after:
        loss = f"keeps {after} of {before} mentions of `{symbol.text}`"
    else:
        loss = f"no longer mentions `{symbol.text}`"
    return f"{release} {loss}{_used_by(symbol, evidence)}"


@wording_for(clues.IN_CANARY)
def _in_canary(suspect: Suspect, evidence: Evidence) -> str:
    name = min(name for name in evidence.canary_names if suspect.owns_any([name]))
    return f"your code uses `{name}`"


@wording_for(clues.STARTED)
def _started(suspect: Suspect, evidence: Evidence) -> str:
    return f"the canary starts its program `{min(evidence.started_programs_of(suspect))}`"


def _used_by(symbol: Symbol, evidence: Evidence) -> str:
    """Name the file that wanted the symbol, if its line in the traceback shows that."""
    name = symbol.text.rpartition(".")[2]
    for raised in evidence.failed.chain:
        for frame in reversed(raised.frames):
            if name in frame.line:
                return f", which {_short_path(frame, evidence)} uses"
    return ""


def _last_own_place(suspect: Suspect, evidence: Evidence, frames: Iterable[Frame]) -> str:
    frame = [frame for frame in frames if evidence.failed.owner_of(frame) == suspect.name][-1]
    return f"{_short_path(frame, evidence)}:{frame.number}"


def _short_path(frame: Frame, evidence: Evidence) -> str:
    if file := evidence.failed.package_file(frame):
        return file.path
    if frame.file.startswith("/"):
        return frame.file.rpartition("/")[2]
    return frame.file
