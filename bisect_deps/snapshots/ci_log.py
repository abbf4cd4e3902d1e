"""CI logs: the install lines of pip, uv and Poetry, and printed freezes. Read as a stream; the last install wins."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import datetime

from bisect_deps.model.errors import input_error
from bisect_deps.model.packages import Package, Snapshot, normalise, parse_version
from bisect_deps.snapshots.pip_list import HEADER
from bisect_deps.snapshots.reading import NAME
from bisect_deps.textfile import ANSI

MOST_PACKAGES = 100_000
_STAMP = r"(\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d)(?:[.,]\d+)?(?:Z|[+-]00:?00)?"
_PREFIX = re.compile(
    rf"""\ufeff?(?:[^\t]*\t[^\t]*\t\ufeff?(?=\d{{4}}-))?      # `gh run view --log`: job, step
    (?:\[?{_STAMP}\]?(?:\ \d\d[OE]\+?)?\ ?|\[\d\d:\d\d:\d\d\]\ )?  # GitHub Actions, GitLab, Buildkite, Jenkins
    (?:section_(?:start|end):\d+:\S+\s*)?
    (?:\#\d+\ \d+\.\d+\ |\ ?=>\ =>\ \#\ )?                    # Docker BuildKit
    """,
    re.VERBOSE,
)
_WORTH_A_LOOK = (
    "==", " @ ", "-e ", ".whl", "nstall", "satisfied", "Updating", "Downgrading", "Removing", "Python", "Package",
    "freeze", "virtualenv",
)  # fmt: skip
_HIDDEN_BY_FREEZE = {"pip", "setuptools", "wheel", "distribute"}
_VERSION = r"\d[\w.!+-]*"
_UV = re.compile(rf"([-+~]) ({NAME})(?:==({_VERSION})(?: \(from (\S+)\))?| @ (\S+))")
_FREEZE = re.compile(rf"({NAME})(?:==({_VERSION})| @ (\S+://\S+))")
_POETRY = re.compile(
    rf"[-•*\u2013\u2014] (Installing|Updating|Downgrading|Removing) ({NAME}) \((?:[^)]* -> )?({_VERSION})[^)]*\)(.*)"
)
_SATISFIED = re.compile(rf"Requirement already (?:satisfied|up-to-date): ({NAME}).* in (\S+).*\(({_VERSION})\)")
_ROW = re.compile(rf"({NAME})\s+({_VERSION})(\s.*)?")
_PYTHON = re.compile(
    r"(?:Using C?Python |Successfully set ?up CPython \(|platform \w+ -- Python |^Python )(\d\.\d+(\.\d+)?)"
)


def read(blocks: Iterable[str], name: str) -> Snapshot:
    log, rest = _Log(), ""
    for block in blocks:
        whole, _, rest = (rest + block).rpartition("\n")
        rest = rest[-1_000_000:]
        log.feed(whole)
        if len(log.packages) > MOST_PACKAGES:
            raise input_error(name, None, f"names more than {MOST_PACKAGES} packages")
    log.feed(rest)
    log.end_listing()
    if not log.packages:
        raise input_error(
            name, 1, "unknown format: it is no lockfile or `pip list`, and holds no install lines of pip, uv or Poetry"
        )
    return Snapshot(
        name,
        tuple(log.packages.values()),
        tuple(f"{name} {note}" for note in log.notes()),
        log.facts,
        log.instant,
        tuple(log.order),
    )


class _Log:
    def __init__(self) -> None:
        self.packages: dict[str, Package] = {}
        self.order: dict[str, None] = {}
        self.facts: dict[str, str] = {}
        self.instant: datetime | None = None
        self.listing: dict[str, Package] = {}  # the freeze or table being read
        self.in_table = False
        self.has_listing = False
        self.freeze_expected = False
        self.environments: set[str] = set()
        self.failed = False
        self.in_build = False

    def feed(self, text: str) -> None:
        starts, position = _lines_worth_a_look(text), 0
        while position < len(text):
            if not self.in_table:  # a table's rows hold no word to look for
                following = bisect_left(starts, position)
                start = starts[following] if following < len(starts) else len(text)
                if start > position:
                    self.end_listing()
                position = start
            end = text.find("\n", position) + 1 or len(text)
            for stamp, line in _bare(text[position:end]):
                before = len(self.packages), len(self.listing)
                self._line(line)
                if stamp and before != (len(self.packages), len(self.listing)):
                    with suppress(ValueError):
                        self.instant = datetime.fromisoformat(stamp + "+00:00")
            position = end

    def _line(self, indented: str) -> None:
        line = indented.strip()
        if self.in_table and (row := _ROW.fullmatch(line)):
            self._put(self.listing, row[1], row[2], row[3].strip() if row[3] and "/" in row[3] else None)
        elif not indented.startswith("  ") and (frozen := _FREEZE.fullmatch(line)):
            self._put(self.listing, *frozen.groups())
        elif not (self.in_table and line.startswith("--")) and not line.startswith(("-e ", "# Editable")):
            self.end_listing()
            self.in_table = bool(HEADER.match(line)) and "Latest" not in line
            self._context(line)
            # With -v, pip shows what it installs into the environments of builds.
            if not (self.in_build and indented.startswith(" ")):
                self._install(line)

    def _install(self, line: str) -> None:
        if line.startswith("Successfully installed "):
            for word in line.split()[2:]:
                name, _, version = word.rpartition("-")
                self._put(self.packages, name, version, None)
        elif line.startswith("Successfully uninstalled "):
            self.packages.pop(normalise(line.split()[2].rpartition("-")[0]), None)
        elif line.startswith("Installing collected packages: "):
            for name in map(normalise, line.partition(": ")[2].split(", ")):
                self.order.pop(name, None)
                self.order[name] = None
        elif match := _SATISFIED.fullmatch(line):
            self._put(self.packages, match[1], match[3], None)
        elif match := _UV.fullmatch(line):
            self._apply(match[1] == "-", match[2], match[3], match[4] or match[5])
        elif (match := _POETRY.fullmatch(line)) and not re.search("Failed|Skipped.*Not (needed|required)", match[4]):
            self._apply(match[1] == "Removing", match[2], match[3], None)

    def _apply(self, removal: bool, name: str, version: str | None, url: str | None) -> None:
        if removal:
            self.packages.pop(normalise(name), None)
        else:
            self._put(self.packages, name, version, url)

    def _put(self, into: dict[str, Package], name: str, version: str | None, url: str | None) -> None:
        parsed = parse_version(version)
        if re.fullmatch(NAME, name) and (parsed or url):
            url = f"file://{url}" if url and url.startswith("/") else url
            package = Package(normalise(name), str(parsed or ""), url=url)
            into[package.name] = replace(package, editable=package.is_local)

    def _context(self, line: str) -> None:
        if line.startswith(("Running command pip subprocess to install", "Running command installing b")):
            self.in_build = True
        elif re.match(r"Installing (build|backend) dependencies.*(done|finished)|Installing collected", line):
            self.in_build = self.in_build and line.startswith("Installing collected")
        if re.search(r"\bpip3? freeze\b", line):
            self.freeze_expected = not re.search(r"freeze.*(\| *(e?grep|head|tail)|>)", line)
        if python := _PYTHON.search(line):
            self.facts["Python"] = python[1]
        elif python := re.search(r"/python(3\.\d+)/(?:site|dist)-packages|-cp3(\d+)-cp3\d+-", line):
            self.facts.setdefault("Python", python[1] or f"3.{python[2]}")
        if wheel := re.search(r"(linux|macosx|win)[\w.]*?_(x86_64|aarch64|arm64|amd64)\.whl", line):
            self.facts["platform"] = f"{wheel[1]} {wheel[2]}"
        if place := re.search(
            r"environment at: (\S+)|Creating virtualenv (\S+)|satisfied: .* in (\S+?)/lib/python", line
        ):
            path = next(filter(None, place.groups()))
            if len(self.environments) < 20 and not any(_same_place(path, other) for other in self.environments):
                self.environments.add(path)
        self.failed |= bool(re.search(r"ERROR: (Could not install|Failed .*install)|error: Failed to install", line))

    def end_listing(self) -> None:
        """A freeze shows the whole environment, so what it leaves out is gone. A small part of one is a `grep`."""
        listing, was_table, self.listing, self.in_table = self.listing, self.in_table, {}, False
        if not listing:
            return
        known = self.packages.keys() - _HIDDEN_BY_FREEZE
        if 2 * len(listing) > len(known) and (was_table or len(listing) > 2 or self.freeze_expected):
            gone = known - listing.keys()
            if 2 * len(gone) > len(known) and self.has_listing:
                self.environments.update(("one freeze", "another"))
            if was_table or self.freeze_expected:  # and not, say, a requirements file that the job printed
                self.packages = {name: package for name, package in self.packages.items() if name not in gone}
            self.has_listing = True
        self.freeze_expected = False
        self.packages.update(listing)

    def notes(self) -> Iterator[str]:
        if len(self.environments) > 1:
            places = ", ".join(sorted(self.environments))
            yield f"shows several environments ({places}), read as one; cut the log down to the one that ran the check"
        if not self.has_listing:
            yield "holds no freeze, so it may show only part of the environment: what was there before it is unknown"
        if self.failed:
            yield "holds an install that failed, so it may show only part of the environment"


def _lines_worth_a_look(text: str) -> list[int]:
    """Where they start. Searching a block for a few words is far quicker than reading each of its lines."""
    starts = set()
    for word in _WORTH_A_LOOK:
        position = 0
        while (hit := text.find(word, position)) >= 0:
            starts.add(text.rfind("\n", 0, hit) + 1)
            position = text.find("\n", hit) + 1 or len(text)
    return sorted(starts)


def _same_place(first: str, second: str) -> bool:
    first, second = first.removeprefix("./"), second.removeprefix("./")
    return first.endswith(second) or second.endswith(first)


def _bare(raw: str) -> Iterator[tuple[str | None, str]]:
    """The line without colours and CI prefixes. A carriage return starts a line of its own."""
    for part in ANSI.sub("", raw).replace("\xa0", " ").replace("\0", "").split("\r"):
        prefix = _PREFIX.match(part)
        assert prefix
        if line := part[prefix.end() :].rstrip():
            yield prefix[1], line
