"""`poetry show`. With `--tree` it gives the versions of the direct dependencies, and only ranges for the others."""

from __future__ import annotations

import re
from pathlib import Path

from bisect_deps.model.packages import Package, normalise, parse_version
from bisect_deps.model.snapshots import Snapshot
from bisect_deps.snapshots.collector import Place
from bisect_deps.snapshots.document import Document
from bisect_deps.snapshots.formats import Format
from bisect_deps.snapshots.logs.mentions import VERSION
from bisect_deps.snapshots.pasted import (
    ListCollector,
    entries,
    first_entries,
)
from bisect_deps.snapshots.projects import is_project, project_name
from bisect_deps.snapshots.requirement_lines import NAME
from bisect_deps.snapshots.syntax import Syntax
from bisect_deps.snapshots.target import Target

_ROW = re.compile(rf"(?P<name>{NAME})\s+(?P<absent>\(!\)\s+)?(?P<version>{VERSION})(?:\s+(?P<rest>.*))?")
_BRANCH = re.compile(r"[^A-Za-z0-9]{3,}(?<=\s)[A-Za-z0-9]")  # in whatever way a console has garbled the lines
_COMMIT = re.compile(r"(?=[a-f]*\d)[0-9a-f]{7}")
_LONGEST_PATH = 200


def recognises(document: Document) -> bool:
    texts = first_entries(document)
    tops = [text for text in texts if not _BRANCH.match(text)]
    rows = [row for text in tops if (row := _ROW.fullmatch(text))]
    # Poetry prints names in lower case, which tells them from a sentence such as "Python 3.12 is needed".
    if not any(row["name"].islower() and "." in row["version"] for row in rows) or 2 * len(rows) < len(tops):
        return False
    return len(tops) < len(texts) or any(row["absent"] or _has_a_description(row) for row in rows)


def read(document: Document, target: Target) -> Snapshot:
    found = ListCollector(document)
    rows = []
    for line in entries(document):
        if row := _ROW.fullmatch(line.text):
            rows.append(row)
            _add(found, row, line.place)
        elif _BRANCH.match(line.text):
            found.mark_partial("`poetry show --tree` gives the versions of direct dependencies only")
        else:
            raise line.is_not("a row of `poetry show`: a name, a version and a description")
    if all(parse_version(_third_word(row)) for row in rows):
        found.mark_partial("it has two columns of versions, as a list of outdated packages does, and the first is read")
    if any(row["absent"] for row in rows):
        found.note(f"{document.name}: the packages marked (!) were locked and not installed; trials install them")
    return found.snapshot()


def _has_a_description(row: re.Match[str]) -> bool:
    rest = row["rest"] or ""
    is_folder = rest.startswith("/") or rest[1:3] == ":\\"
    return bool(rest) and not is_folder


def _third_word(row: re.Match[str]) -> str:
    return (row["rest"] or "").partition(" ")[0]


def _add(found: ListCollector, row: re.Match[str], place: Place) -> None:
    """Add a row. Poetry puts a dependency's folder or commit after its version, where a description may also begin."""
    name, version, word = row["name"], row["version"], _third_word(row)
    if _is_folder_of(name, word):
        found.add(Package(name, version, url=found.document.local_url(word), editable=True), place)
        return
    if _COMMIT.fullmatch(word):
        found.note(
            f"{found.document.name}: {name} is at commit {word} of a repository that it does not name, so trials take "
            f"{version} from the index; poetry.lock would be exact"
        )
    found.add(Package(name, version), place)


def _is_folder_of(name: str, word: str) -> bool:
    if word.startswith(("./", "../", "/")):
        return True
    return 0 < len(word) < _LONGEST_PATH and is_project(Path(word)) and project_name(Path(word)) == normalise(name)


FORMAT = Format(name="poetry show", rank=86, syntax=Syntax.TEXT, recognises=recognises, read=read, yields_to_logs=True)
