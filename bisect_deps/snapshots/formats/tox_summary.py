"""The line on which tox lists an environment: `py311 installed: a==1,b==2` in tox 3, `py311: a==1,b==2` in tox 4."""

from __future__ import annotations

import re
from dataclasses import replace

from bisect_deps.model.packages import Package, normalise
from bisect_deps.model.snapshots import Snapshot
from bisect_deps.snapshots.document import Document
from bisect_deps.snapshots.formats import Format
from bisect_deps.snapshots.logs.ending import Ending
from bisect_deps.snapshots.logs.mentions import url_of
from bisect_deps.snapshots.logs.tox_lines import Summary, ToxLines
from bisect_deps.snapshots.pasted import (
    Line,
    ListCollector,
    all_lines,
)
from bisect_deps.snapshots.requirement_lines import NAME
from bisect_deps.snapshots.sources import package_at
from bisect_deps.snapshots.syntax import Syntax, is_notice
from bisect_deps.snapshots.target import Target

_ITEM = re.compile(rf"(?P<name>{NAME})(?:===?(?P<version>\S+)| @ (?P<url>\S+))")
_PYTHON_IN_NAME = re.compile(r"(?:^|-)(?:py3\.?|3\.)(\d+)(?:-|$)")  # py311-django or 3.11
_BUILT_BY_TOX = "/.tmp/package/"


def recognises(document: Document) -> bool:
    might = ": " in document.text and ("==" in document.text or " @ " in document.text)
    return might and bool(_summaries(document))


def read(document: Document, target: Target) -> Snapshot:
    (summary, line), *others = _summaries(document)
    found = _packages(summary, line)
    for other, other_line in others:
        if _packages(other, other_line).packages != found.packages:
            raise other_line.place.error(
                f"tox lists other packages for {other.environment} than for {summary.environment}; "
                "cut the file down to the environment that ran the canary"
            )
    if not others and (python := _PYTHON_IN_NAME.search(summary.environment)):
        found.facts["Python"] = f"3.{python[1]}"
    ending = Ending()
    ending.feed(document.text)
    return replace(found.snapshot(), error_output=ending.text)


def _summaries(document: Document) -> list[tuple[Summary, Line]]:
    """Return the last summary of each environment."""
    tox = ToxLines()
    last = {}
    for line in all_lines(document):
        if summary := tox.read(line.text):
            last[summary.environment] = summary, line
    return [(summary, line) for summary, line in last.values() if tox.is_environment(summary)]


def _packages(summary: Summary, line: Line) -> ListCollector:
    found = ListCollector(line.place.document)
    in_notice = False  # tox 3 joins pip's warnings to the list, and they hold commas of their own
    for text in summary.items:
        item = _ITEM.fullmatch(text)
        in_notice = not item and (in_notice or is_notice(text))
        if text.startswith("-e "):
            found.leave_out_project(text.rpartition("egg=")[2].rpartition("/")[2].partition("&")[0])
        elif item and (normalise(item["name"]) == found.project or _BUILT_BY_TOX in text):
            found.leave_out_project(item["name"])
        elif item and item["url"]:
            found.add(package_at(url_of(item["url"]), found.document, name=item["name"]), line.place)
        elif item:
            found.add(Package(item["name"], item["version"]), line.place)
        elif not in_notice and not text.startswith("#"):
            raise replace(line, text=text).is_not("a package as tox lists it: `name==version`")
    return found


FORMAT = Format(
    name="tox's summary", rank=82, syntax=Syntax.TEXT, recognises=recognises, read=read, yields_to_logs=True
)
