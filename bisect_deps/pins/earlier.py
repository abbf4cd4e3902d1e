"""What becomes of a package's pin when there is a newer answer about that package."""

from __future__ import annotations

from collections.abc import Sequence

from packaging.specifiers import SpecifierSet

from bisect_deps.model.packages import parse_version
from bisect_deps.model.pins import Pin
from bisect_deps.pins import specifiers, undo
from bisect_deps.pins.comment import Record
from bisect_deps.pins.editor import Editor
from bisect_deps.pins.limits import Contradiction, Limit
from bisect_deps.pins.survey import Applies, find_pin


def is_already_written(editors: Sequence[Editor], limits: Sequence[Limit], package: str) -> bool:
    """Whether the package has a pin that says what the limits do."""
    earlier = [found.record for editor in editors if (found := find_pin(editor, package))]
    written = {pin for record in earlier for pin in record.pins}
    wanted = {pin for limit in limits for pin in (limit.pin, limit.tested)}
    return written <= wanted and limits[0].pin.name in {pin.name for pin in written}


def clear_earlier_pin(editor: Editor, lead: Limit, record: Record, applies: Applies) -> None:
    """Make way for a newer answer about the same package. What was bad before stays out."""
    found = find_pin(editor, record.package)
    if not found:
        return
    earlier = found.record
    if lead.pin.url or lead.pin.name != earlier.package:
        undo.take_out(editor, earlier.package, applies)
        return
    version = lead.tested.specifier.removeprefix("==")
    if earlier.pins and all(_can_stay(pin, lead) for pin in earlier.pins):
        undo.take_out_comment_and_guard(editor, earlier.package)
        return
    if _checks_differ(earlier, record) and _had_broken_by(earlier, version):
        raise Contradiction(
            f"{editor.place(found.position)} keeps {lead.pin.name} {version} out for another canary; "
            "change that pin by hand"
        )
    allowed = SpecifierSet(lead.pin.specifier)
    let_in = [bad for bad in earlier.bad_releases if bad != version and allowed.contains(bad, prereleases=True)]
    undo.take_out(editor, earlier.package, applies, undo.Afterwards(keep_out=let_in))


def _can_stay(earlier: Pin, lead: Limit) -> bool:
    """Whether an earlier limit is a floor or an exclusion that the newly tested release meets."""
    if earlier.name != lead.pin.name or not earlier.specifier or specifiers.holds_back(earlier.specifier):
        return False
    return specifiers.implies(SpecifierSet(lead.tested.specifier), earlier.specifier)


def _checks_differ(earlier: Record, record: Record) -> bool:
    return any(earlier.options.get(name) != record.options.get(name) for name in ("canary", "recipe"))


def _had_broken_by(earlier: Record, version: str) -> bool:
    first_bad, tested = parse_version(earlier.first_bad or ""), parse_version(version)
    return first_bad is not None and tested is not None and first_bad <= tested
