"""CI logs. Any text that is in no other format is taken for one."""

from __future__ import annotations

from bisect_deps.model.errors import BisectError
from bisect_deps.model.snapshots import Snapshot
from bisect_deps.snapshots.document import Document
from bisect_deps.snapshots.formats import Format
from bisect_deps.snapshots.logs.lines import BLOCK
from bisect_deps.snapshots.logs.reader import read_log
from bisect_deps.snapshots.syntax import Syntax
from bisect_deps.snapshots.target import Target


def read(document: Document, target: Target) -> Snapshot:
    text = document.text
    blocks = (text[start : start + BLOCK] for start in range(0, len(text), BLOCK))
    return read_log(blocks, document.name)


def shows_installs(document: Document) -> bool:
    """Whether a text has anything to say as a log."""
    try:
        read_log([document.text], document.name)
    except BisectError:
        return False
    return True


FORMAT = Format(name="CI log", rank=1000, syntax=Syntax.TEXT, recognises=lambda document: True, read=read)
