"""The releases that a pin's comment records as bad."""

from __future__ import annotations

from bisect_deps.commands.rechecking.pins import PinInFile
from bisect_deps.model.packages import Key, Mix, Need, Package, parse_version
from bisect_deps.model.releases import newer_than
from bisect_deps.search.catalogue import Catalogue
from bisect_deps.search.recheck import Finding, Question


def to_keep_out(pin: PinInFile, finding: Finding, question: Question, catalogue: Catalogue) -> list[str]:
    """Return the releases that stay excluded: those known to be bad, and all between the first and a floor."""
    if not finding.still_bad:
        return []
    record = pin.record
    versions = record.bad_releases
    if question.first_bad and not question.holds_back:
        limits = [Need(limit.name, limit.specifier) for limit in record.pins if limit.name == record.package]
        for release in reversed(newer_than(catalogue.releases(question.first_bad), question.first_bad)):
            if not all(limit.is_met_by(release.package) for limit in limits):
                versions.append(release.package.version)
    return [version for version in dict.fromkeys(versions) if version != finding.tried]


def first_bad_of(pin: PinInFile, control: Mix) -> Package | None:
    record = pin.record
    if not record.first_bad or not parse_version(record.first_bad):
        return None
    key = Key(record.package, (record.consumer or "") if record.for_builds else "")
    # An added culprit is not in the control: its pin is on what brings it in.
    return (control.get(key) or Package(record.package)).at(record.first_bad)
