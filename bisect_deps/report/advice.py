"""What to do about a culprit, and when its pin may go."""

from __future__ import annotations

from bisect_deps.model.packages import ChangeKind, Package
from bisect_deps.model.results import Culprit, PinKind
from bisect_deps.search.answers import HarmfulClash


def removal_condition(culprit: Culprit, failing: Package | None) -> str:
    """Complete the sentence "Remove this pin when". `failing` is the culprit's release in the proof."""
    name = culprit.package
    version = failing.version if failing else ""
    if culprit.fixed_in:
        return f"nothing can resolve to {name} {', '.join(culprit.known_bad) or version} any more"
    if culprit.change is ChangeKind.REMOVED:
        condition = f"the canary passes without {name}"
    elif culprit.change is ChangeKind.ADDED:
        condition = f"the canary passes with {name} installed"
    elif culprit.change is ChangeKind.REBUILT:
        assert failing
        file = failing.file or failing.url or f"any file of {name} {version}"
        condition = f"the canary passes with {file}"
    elif culprit.change is ChangeKind.DOWNGRADED:
        condition = f"the canary passes with {name}<={version}"
    else:
        condition = f"the canary passes with {name}>={version}"
    if consumer := culprit.consumer:
        place = f" ({consumer.file})" if consumer.file else ""
        condition += f", as when {consumer.package}{place} no longer relies on the old behaviour"
    return condition


def advice_for(culprit: Culprit) -> str | None:
    name = culprit.package
    if culprit.pin_kind is PinKind.BUILD_CONSTRAINT:
        return "This is a build constraint: put it in a file, and give that to the installer's --build-constraint."
    if culprit.change is ChangeKind.REMOVED:
        return f"Nothing asks for {name} any more, and the canary still needs it: declare it."
    if culprit.change is ChangeKind.ADDED and not culprit.fixed_in:
        if culprit.pin:
            return f"The pin holds back what brings {name} in."
        return f"Remove {name}: nothing requires it."
    if not culprit.pin:
        return f"No pin can be suggested: the releases of {name} that pass are yanked."
    return None


def looser_pins(culprit: Culprit, failing: Package | None) -> list[str]:
    """Return pins that allow more releases than the one that was tested."""
    name = culprit.package
    pins = []
    has_range = culprit.change not in (ChangeKind.REMOVED, ChangeKind.ADDED, ChangeKind.REBUILT)
    if has_range and failing and culprit.last_good and not culprit.fixed_in:
        first = failing.version
        if culprit.candidates:
            first = culprit.candidates[0]
        operator = ">" if culprit.change is ChangeKind.DOWNGRADED else "<"
        if first and "+" not in first:  # a local version cannot be a bound
            pins.append(f"{name}{operator}{first}")
    if culprit.known_bad and culprit.good and culprit.first_bad:
        pins.append(name + ",".join(f"!={version}" for version in culprit.known_bad))
    return pins


def advice_for_clash(clash: HarmfulClash) -> str:
    harmless = clash.edge.passing.named(clash.harmless)
    assert harmless
    action = f"Remove {clash.harmful}, or install" if clash.without else "Install"
    return (
        f"{clash.harmful} and {clash.harmless} both ship {clash.path}, and whichever is installed last wins. "
        f"{action} {clash.harmless} again after it: pip install --force-reinstall --no-deps {harmless.requirement}"
    )
