"""What to do about a culprit, and when its pin may go."""

from __future__ import annotations

from bisect_deps.model.packages import ChangeKind, Package
from bisect_deps.model.results import Culprit, PinKind
from bisect_deps.search.answers import HarmfulClash, Remedy


def removal_condition(culprit: Culprit, remedy: Remedy, lost_name: str | None, *, consumer_lacks_it: bool) -> str:
    """Complete the sentence "Remove this pin when". `lost_name` is what the error says is missing."""
    name = culprit.package
    cause = remedy.cause
    failing = (cause.first_failing or cause.edge.failing).get(cause.key)
    if remedy.moves_to_fix:
        return f"nothing can resolve to {name} {', '.join(culprit.known_bad) or culprit.bad} any more"
    if culprit.fixed_in:
        return f"you can move to {name} {culprit.fixed_in}, which has the fix"
    if culprit.forced_by:
        return f"the resolver no longer goes back to {name} {culprit.bad} without it"
    passes = _canary_passes(culprit, failing)
    if then := culprit.next_failure:
        place = f"at {then.at}" if then.at else "in another way"
        return f"{passes} ({then.package} {then.version} is not enough: the canary then fails {place})"
    if cause.first_failing and not culprit.forward:  # to adapt to BAD's error would not be enough
        return passes
    if consumer_lacks_it and culprit.consumer and not culprit.forward:
        return f"{culprit.consumer.package} provides `{lost_name}`, or {passes}"
    if adapted := _consumer_has_adapted(culprit, lost_name):
        return f"{adapted}, or {passes}"
    return passes


def _canary_passes(culprit: Culprit, failing: Package | None) -> str:
    name = culprit.package
    if not failing or culprit.change is ChangeKind.REMOVED:
        return f"the canary passes without {name}"
    if culprit.change is ChangeKind.ADDED:
        return f"the canary passes with {name} installed"
    if culprit.change is ChangeKind.REBUILT:
        file = failing.file or failing.url or f"any file of {name} {failing.version}"
        return f"the canary passes with {file}"
    if culprit.change is ChangeKind.DOWNGRADED:
        return f"the canary passes with {name}<={failing.version}"
    return f"the canary passes with {name}>={failing.version}"


def _consumer_has_adapted(culprit: Culprit, lost_name: str | None) -> str | None:
    if forward := culprit.forward:
        return f"{forward.package} is at {forward.version} or later"
    if culprit.used_at:
        subject = culprit.used_at.rpartition(":")[0]  # the line will have moved by then
    elif culprit.consumer and culprit.consumer.file:
        subject = f"{culprit.consumer.package} ({culprit.consumer.file})"
    elif culprit.consumer:
        subject = culprit.consumer.package
    else:
        return None
    if not lost_name:
        return f"{subject} no longer relies on the old behaviour"
    verb = "passes" if "unexpected keyword argument" in culprit.error else "uses"
    return f"{subject} no longer {verb} `{lost_name}`"


def advice_for(culprit: Culprit, remedy: Remedy) -> str | None:
    name = culprit.package
    if culprit.pin_kind is PinKind.BUILD_CONSTRAINT:
        return (
            "This is a build constraint: put it in a file, and give that to --build-constraint (uv pip, or pip 25.3 "
            "and later; an older pip reads PIP_CONSTRAINT). For uv sync, use tool.uv.build-constraint-dependencies."
        )
    if culprit.change is ChangeKind.REMOVED:
        return f"Nothing asks for {name} any more, and the canary still needs it: declare it in your requirements."
    if culprit.change is ChangeKind.ADDED and not remedy.moves_to_fix:
        if culprit.pin:
            return f"The pin holds back what brings {name} in."
        return f"Remove {name}: nothing requires it."
    if not culprit.pin:
        return f"No pin can be suggested: the releases of {name} that pass are yanked. To use one, pin it with ==."
    return None


def advice_for_clash(clash: HarmfulClash) -> str:
    harmless = clash.edge.passing.named(clash.harmless)
    assert harmless
    action = f"Remove {clash.harmful}, or install" if clash.without else "Install"
    return (
        f"{clash.harmful} and {clash.harmless} both ship {clash.path}, and whichever is installed last wins. "
        f"{action} {clash.harmless} again after it: pip install --force-reinstall --no-deps {harmless.requirement}"
    )
