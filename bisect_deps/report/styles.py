"""Styled text for the terminal."""

from __future__ import annotations

from rich.text import Text

from bisect_deps.model.readings import Verdict
from bisect_deps.report.text import printable

VERDICT_STYLES = {
    Verdict.PASS: "green",
    Verdict.FAIL: "red",
    Verdict.OTHER_FAILURE: "yellow",
    Verdict.SKIP: "yellow",
}


def styled(text: str, style: str = "") -> Text:
    """Make text that rich prints as it is: brackets are never markup, and control characters are replaced.

    The style covers this text alone, and not what is added to it with `+`.
    """
    return Text.assemble((printable(text), style))


def blank_line() -> Text:
    return Text()
