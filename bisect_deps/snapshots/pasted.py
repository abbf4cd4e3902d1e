"""What lists that were copied from a terminal have in common: prompts, notices, and lines left out."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path

from bisect_deps.model.errors import BisectError
from bisect_deps.model.packages import Package, normalise
from bisect_deps.model.snapshots import Snapshot
from bisect_deps.snapshots.collector import Collector, Place
from bisect_deps.snapshots.document import Document
from bisect_deps.snapshots.logs.lines import bare_lines
from bisect_deps.snapshots.projects import is_project, project_name
from bisect_deps.snapshots.syntax import HEAD, is_notice

_SAMPLE = 50  # how many lines are looked at to tell what a list is
_LONGEST_QUOTE = 80
_INVISIBLE = re.compile("[\ufeff\u200b\x1a]")
_COMMENT = re.compile(r"(?:^|\s)#")
_RULE = re.compile(r"[-─=\s]*")
_GAP = re.compile(r"[\[(]?(?:\.{3,}|…)[\])]?")  # where somebody has left lines out
_PROMPT = re.compile(
    r"""
    (?: \(\S+\)\ )?                                   # (venv), and then
    (?: \S* [$>%\#\u276f] (?:\ |$)                    #   me@host:~$,
      | [\w.-]+@\S+\ [^\s$%\#]+\ ? [$%\#] (?:\ |$)    #   me@host folder %,
      | \[[\w.-]+@[^\]]*\] [$\#]                      #   [me@host folder]$,
      | (?:PS\ )? [A-Z]:\\ [^>]* >                    #   or C:\work>
    )
    """,
    re.VERBOSE,
)


@dataclass(frozen=True)
class Line:
    text: str  # stripped
    place: Place

    def is_not(self, expected: str) -> BisectError:
        return self.place.error(f"{self.text[:_LONGEST_QUOTE]!r} is not {expected}")


def all_lines(document: Document) -> Iterator[Line]:
    """Yield each line that is not blank, without colours and without what a CI system puts before it."""
    for number, raw in enumerate(document.text.split("\n"), 1):
        for line in bare_lines(_INVISIBLE.sub("", raw)):
            yield Line(line.text.strip(), Place(document, number))


def without_comment(text: str) -> str:
    return _COMMENT.split(text, maxsplit=1)[0].rstrip()


def entries(document: Document) -> Iterator[Line]:
    """Yield the lines that must each be an entry of the list."""
    for line in all_lines(document):
        text = without_comment(line.text)
        if not (_RULE.fullmatch(text) or _GAP.fullmatch(text) or _PROMPT.match(text) or is_notice(text)):
            yield replace(line, text=text)


def first_entries(document: Document) -> list[str]:
    head = replace(document, text=document.text[:HEAD])
    return [line.text for line in islice(entries(head), _SAMPLE)]


def mostly(texts: list[str], fits: Callable[[str], object]) -> bool:
    """Whether at least half of the lines fit. Asking for all would make a damaged list an unknown format."""
    return bool(texts) and 2 * sum(bool(fits(text)) for text in texts) >= len(texts)


def own_project() -> str | None:
    """Return the name of the project in the current folder. Lists show it as if it came from an index."""
    if not is_project(Path.cwd()):
        return None
    try:
        return project_name(Path.cwd())
    except BisectError:  # a damaged pyproject.toml is no fault of the list
        return None


@dataclass(eq=False, repr=False)
class ListCollector(Collector):
    """Gathers a list that may show only part of an environment."""

    is_partial: bool = False
    conda_packages: dict[str, str] = field(default_factory=dict)
    left_out: set[str] = field(default_factory=set)
    project: str | None = field(default_factory=own_project)

    def mark_partial(self, reason: str) -> None:
        self.is_partial = True
        self.note(
            f"{self.document.name} is a partial list: {reason}. A package that it does not show is not taken as "
            "added or removed; it keeps the other side's release"
        )

    def leave_out_project(self, name: str) -> None:
        self.left_out.add(normalise(name))
        self.note(
            f"{self.document.name}: {name} is taken for a project of yours and left out; "
            "--project PATH installs it in trials"
        )

    def add_row(self, name: str, version: str, place: Place) -> None:
        """Add a name and a version, of which the list does not say where they came from."""
        if name.lower() == "python":
            self.facts["Python"] = version
        elif normalise(name) == self.project:
            self.leave_out_project(name)
        else:
            self.add(Package(name, version), place)

    def snapshot(self) -> Snapshot:
        if not (self.packages or self.conda_packages or self.left_out):
            raise self.document.error("it lists no packages")
        if any(_GAP.fullmatch(line.text) for line in all_lines(self.document)):
            self.mark_partial("`...` stands for some of its lines")
        return replace(
            super().snapshot(),
            conda_packages=self.conda_packages,
            is_partial=self.is_partial,
            present_otherwise=frozenset(self.left_out | set(map(normalise, self.conda_packages))),
        )
