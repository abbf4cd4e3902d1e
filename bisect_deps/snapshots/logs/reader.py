"""Joins a log's installs with its listings: the output of `pip freeze`, and the tables of `pip list`."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from datetime import datetime

from bisect_deps.model.errors import input_error
from bisect_deps.model.packages import Package
from bisect_deps.model.snapshots import HIDDEN_BY_FREEZE, Snapshot
from bisect_deps.snapshots.formats.pip_list import HEADER
from bisect_deps.snapshots.logs.context import Context
from bisect_deps.snapshots.logs.ending import Ending
from bisect_deps.snapshots.logs.installs import Installs
from bisect_deps.snapshots.logs.lines import LogLine, bare_lines, line_end, starts_of_keyword_lines
from bisect_deps.snapshots.logs.mentions import VERSION, logged_package
from bisect_deps.snapshots.logs.tox_lines import Summary, ToxLines
from bisect_deps.snapshots.requirement_lines import NAME

MOST_PACKAGES = 100_000
_LONGEST_LINE = 1_000_000  # of a longer one, only the end is kept
_SHORTEST_UNANNOUNCED_FREEZE = 3
_FREEZE_LINE = re.compile(rf"(?P<name>{NAME})(?:==(?P<version>{VERSION})| @ (?P<url>[\w+]+://\S+))")
_TABLE_ROW = re.compile(rf"(?P<name>{NAME})\s+(?P<version>{VERSION})(?P<other_columns>\s.*)?")
_FREEZE_COMMAND = re.compile(r"\bpip3? freeze\b")
_NOT_SHOWN_WHOLE = re.compile(r"\| *(e?grep|head|tail)|>")


def read_log(blocks: Iterable[str], name: str) -> Snapshot:
    """Read a log that comes in blocks, which may end in the middle of a line."""
    log = _Log()
    unfinished_line = ""
    for block in blocks:
        whole_lines, newline, unfinished_line = (unfinished_line + block).rpartition("\n")
        unfinished_line = unfinished_line[-_LONGEST_LINE:]
        log.feed(whole_lines + newline)
        if len(log.installs.packages) > MOST_PACKAGES:
            raise input_error(name, None, f"names more than {MOST_PACKAGES} packages")
    log.feed(unfinished_line)
    log.end_listing()
    failed_install = log.installs.failures.last
    if not log.installs.packages and not failed_install:
        cause = (
            "unknown format: it is no lockfile or `pip list`, and holds no install lines of pip, uv or Poetry; "
            "give a lockfile, `pip freeze --all` output, or the log of the job that installs"
        )
        raise input_error(name, 1, cause)
    return Snapshot(
        name,
        tuple(log.installs.packages.values()),
        notes=tuple(f"{name} {note}" for note in log.notes()),
        facts=log.context.facts,
        instant=log.instant,
        install_order=tuple(log.installs.order),
        failed_install=failed_install,
        error_output=log.ending.text,
    )


class _Log:
    def __init__(self) -> None:
        self.installs = Installs()
        self.context = Context()
        self.ending = Ending()
        self.instant: datetime | None = None  # when the number of packages last changed, or an install failed
        self.listing: dict[str, Package] = {}  # the freeze or table that is being read
        self.in_table = False
        self.freeze_announced = False  # the log has shown the command, and not yet its output
        self.has_whole_listing = False
        self.tox = ToxLines()
        self.tox_summary: Summary | None = None

    def feed(self, text: str) -> None:
        """Read whole lines, skipping those that hold no keyword."""
        self.ending.feed(text)
        starts = [*starts_of_keyword_lines(text), len(text)]
        position = 0
        while position < len(text):
            if not self.in_table:  # a table's rows hold no keyword
                next_start = starts[bisect_left(starts, position)]
                if next_start > position:
                    self.end_listing()
                position = next_start
            end = line_end(text, position)
            for line in bare_lines(text[position:end]):
                self._read_and_date(line)
            position = end

    def end_listing(self) -> None:
        """Take over the packages of the listing that has just been read, if there is one."""
        if self.listing:
            if self._listing_is_whole():
                self._accept_whole_listing()
            for package in self.listing.values():
                self.installs.confirm(package)
            self.freeze_announced = False
        self.listing = {}
        self.in_table = False

    def notes(self) -> Iterator[str]:
        if len(self.context.environments) > 1:
            places = ", ".join(sorted(self.context.environments))
            yield f"shows several environments ({places}), read as one; cut the log down to the one that ran the canary"
        if self.tox_summary:
            environment = self.tox_summary.environment
            yield (f"is read for its install lines; to use what tox lists for {environment}, keep only that line")
        for place in self.installs.unknown_places:
            yield f"does not say which package came from {place}; a `pip freeze` in the job would show it"
        if failed := self.installs.failures.last:
            yield f"ends in {failed.description}; as BAD, it keeps GOOD's release of each package that it does not show"
        elif not self.has_whole_listing:
            yield (
                "holds no freeze, so it may show only part of the environment: packages that were installed before "
                "the log began are unknown. Add `pip freeze --all` to the job to make its logs exact"
            )

    def _read_and_date(self, line: LogLine) -> None:
        before = self._progress()
        self._read(line.text)
        if before != self._progress():
            self.instant = line.instant or self.instant

    def _progress(self) -> tuple[int, int, bool]:
        return len(self.installs.packages), len(self.listing), self.installs.failures.failed

    def _read(self, indented: str) -> None:
        if self._continue_listing(indented):
            return
        line = indented.strip()
        self.end_listing()
        self.in_table = bool(HEADER.match(line)) and "Latest" not in line  # `pip list --outdated` shows only some
        if command := _FREEZE_COMMAND.search(line):
            self.freeze_announced = not _NOT_SHOWN_WHOLE.search(line, command.end())
        self.context.read(line)
        if (summary := self.tox.read(line)) and self.tox.is_environment(summary):
            self.tox_summary = summary
        # With -v, or when a build fails, pip shows what it installs into the environments of builds, indented.
        is_of_a_build = self.context.in_build or self.context.quotes
        if not (is_of_a_build and indented.startswith(" ")):
            self.installs.read(line)

    def _continue_listing(self, indented: str) -> bool:
        """Read a line as part of a freeze or a table, and return whether it is one."""
        line = indented.strip()
        if self.in_table and (row := _TABLE_ROW.fullmatch(line)):
            other_columns = (row["other_columns"] or "").strip()
            location = other_columns if "/" in other_columns else None
            self._list(logged_package(row["name"], row["version"], location))
            return True
        frozen = _FREEZE_LINE.fullmatch(line)
        if frozen and not indented.startswith("  "):  # an indented pin is quoted in some message
            self._list(logged_package(frozen["name"], frozen["version"], frozen["url"]))
            return True
        is_rule = self.in_table and line.startswith("--")
        return is_rule or line.startswith(("-e ", "# Editable"))

    def _list(self, package: Package | None) -> None:
        if package:
            self.listing[package.name] = package

    def _known_names(self) -> set[str]:
        """Return the installed packages that a freeze would show."""
        return self.installs.packages.keys() - HIDDEN_BY_FREEZE

    def _listing_is_whole(self) -> bool:
        """Whether the listing shows a whole environment. One with half of what is known, or less, is from `grep`."""
        if 2 * len(self.listing) <= len(self._known_names()):
            return False
        return self.in_table or self.freeze_announced or len(self.listing) >= _SHORTEST_UNANNOUNCED_FREEZE

    def _accept_whole_listing(self) -> None:
        """Take it that what the listing leaves out is gone."""
        known = self._known_names()
        gone = known - self.listing.keys()
        if self.has_whole_listing and 2 * len(gone) > len(known):
            self.context.environments.update(("one freeze", "another"))
        if self.in_table or self.freeze_announced:  # and not, say, a requirements file that the job printed
            for name in gone:
                del self.installs.packages[name]
        self.has_whole_listing = True
