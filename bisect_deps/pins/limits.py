"""What an edit asks of a file, whatever its syntax."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum, auto

from bisect_deps.model.errors import BisectError
from bisect_deps.model.pins import Pin
from bisect_deps.model.results import Culprit
from bisect_deps.pins.comment import Record
from bisect_deps.pins.editor import Arrival


class Manner(Enum):
    """What a limit does to an entry that gives a range. An entry that pins exactly always moves to what was tested."""

    NARROW = auto()  # it joins the user's own clauses
    REPLACE = auto()  # it takes their place
    RAISE = auto()  # it is a floor, and the user's clauses that keep it out give way


@dataclass(frozen=True)
class Limit:
    """What an edit asks of one package."""

    pin: Pin
    tested: Pin  # exactly the release on which the canary passed
    arrival: Arrival
    manner: Manner = Manner.NARROW
    only_if_named: bool = False  # a companion, which a resolver moves unless an entry pins it exactly


@dataclass(frozen=True)
class Annotation:
    """The comment and the guard that go with a culprit's limits."""

    culprit: Culprit
    record: Record
    guard_command: str | None = None


class Contradiction(BisectError):
    """One of the user's own entries rules out what the limit asks for."""
