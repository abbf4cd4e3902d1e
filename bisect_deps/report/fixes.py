"""Sentences about the fix that both views need. All of them are plain text."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from bisect_deps.model.results import Culprit, Fix, FixForm, PinKind, Result

NO_EDIT = "Fix it by hand"
MOST_MOVES = 12


def was_refused(result: Result) -> bool:
    """Tell whether an edit was asked for, and none passed its check. The result's advice then says why."""
    return result.fix is None and result.patch == "" and bool(result.advice)


def files(result: Result) -> list[str]:
    """Name the files that the edit is for."""
    if result.fix and result.fix.files:
        return result.fix.files
    return result.pinned_in


def moves(fix: Fix) -> str:
    """Say how what is installed with the fix differs from BAD."""
    if not fix.moves:
        return "No package differs from BAD."
    moved = [f"{name} to {version}" for name, version in fix.moves.items() if version]
    removed = [name for name, version in fix.moves.items() if not version]
    effects = []
    if moved:
        effects.append(f"moves {listed(moved)}")
    if removed:
        effects.append(f"removes {listed(removed)}")
    return f"It {', and '.join(effects)}. Nothing else differs from BAD."


def listed(items: list[str]) -> str:
    """Join items as "a, b and c". A long list is cut short, and says so."""
    if len(items) > MOST_MOVES:
        items = [*items[:MOST_MOVES], f"{len(items) - MOST_MOVES} more"]
    *others, last = items
    if not others:
        return last
    return f"{', '.join(others)} and {last}"


def check(fix: Fix) -> str:
    """Say what checked the edit."""
    if fix.checked_with:
        return f"The edit was resolved with {fix.checked_with}, and the canary passed on the result."
    return (
        "The canary passed with these releases, but the edit itself is not checked: "
        "the files could not be resolved here, with or without it. Run your install once before you merge."
    )


def verification(result: Result) -> str:
    """Say whether the exact pins were seen to work."""
    if result.fix_verified:
        return "The canary passed on BAD with exactly this."
    return "Not verified: the canary was not seen to pass on BAD with this. Try it in CI before you merge."


def advice(result: Result) -> list[str]:
    """List the advice that goes with the fix or the pins. A culprit's own does not fit the way forward."""
    culprits = result.culprits
    if result.fix:  # the edit has already put a build tool's pin in its place
        culprits = [culprit for culprit in culprits if culprit.pin_kind is not PinKind.BUILD_CONSTRAINT]
    sentences = []
    if not result.fix or result.fix.form is not FixForm.FORWARD:
        sentences = [culprit.advice for culprit in culprits if culprit.advice]
    if result.advice:
        sentences.append(result.advice)
    return sentences


def removal_condition(culprit: Culprit, fix: Fix | None) -> str | None:
    """Complete the sentence "Remove it when". Return None if nothing is held back."""
    if not culprit.pin:
        return None
    if fix and fix.form in (FixForm.FORWARD, FixForm.REMOVAL):
        return None
    if fix and fix.form is FixForm.CAP and culprit.fixed_in:
        return f"you can move to {culprit.package}>={culprit.fixed_in}, which has the fix"
    return culprit.remove_when


def ways_forward(result: Result, quote: Callable[[str], str] = str) -> Iterator[str]:
    """Yield a sentence for each way to live with a culprit. `quote` marks the text that is not ours."""
    is_the_fix = result.fix is not None and result.fix.form is FixForm.FORWARD
    for culprit in result.culprits:
        release = quote(f"{culprit.package} {culprit.bad or 'absent'}")
        if forward := culprit.forward:
            sentence = f"{quote(f'{forward.package} {forward.version}')} passes with {release}."
            if not is_the_fix and not was_refused(result) and not result.upgrade:  # which refuses --fix forward
                sentence += f" {quote('--fix forward')} writes that upgrade."
            yield sentence
        if then := culprit.next_failure:
            consumer = quote(f"{then.package} {then.version}")
            place = f", at {quote(then.at)}" if then.at else ""
            yield f"{consumer} gets past this error, but then the canary fails with {quote(then.error)}{place}."
        if culprit.used_at:
            yield f"Your code relies on the old behaviour of {quote(culprit.package)} at {quote(culprit.used_at)}."


def looser_pins(culprits: Sequence[Culprit], quote: Callable[[str], str] = str) -> str | None:
    """Offer pins that allow more than was tested: "a<2 and (b<3 or c<4)". Return None if there are none."""
    if not any(culprit.looser_pins for culprit in culprits):
        return None
    choices = [_alternatives(together, quote) for together in _failing_together(culprits)]
    needed = [alternatives for alternatives in choices if alternatives]
    clauses = []
    for alternatives in needed:
        clause = " or ".join(alternatives)
        if len(alternatives) > 1 and len(needed) > 1:
            clause = f"({clause})"
        clauses.append(clause)
    return f"Looser, and not tested: {' and '.join(clauses)}"


def _failing_together(culprits: Sequence[Culprit]) -> list[list[Culprit]]:
    """Group the culprits so that each group needs a pin, and a pin on any of its members will do."""
    groups: dict[frozenset[str], list[Culprit]] = {}
    for culprit in culprits:
        members = frozenset([culprit.package, *culprit.only_with])
        groups.setdefault(members, []).append(culprit)
    return list(groups.values())


def _alternatives(together: list[Culprit], quote: Callable[[str], str]) -> list[str]:
    """List the looser pins of a group. One that has none still needs its exact pins."""
    looser = [quote(pin) for culprit in together for pin in culprit.looser_pins]
    if looser or not together[0].pin:
        return looser
    return [" and ".join(quote(pin) for pin in together[0].pin)]
