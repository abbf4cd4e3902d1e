"""What a pin's comment records of the bisection that made it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from bisect_deps.model.declarations import Kind
from bisect_deps.model.options import DECLARATIONS, Options
from bisect_deps.model.pins import Pin
from bisect_deps.model.readings import Threshold
from bisect_deps.model.results import Culprit
from bisect_deps.pins.comment import Record
from bisect_deps.redaction import without_login


def recorded_options(options: Options, python_version: str) -> dict[str, Any]:
    """Return the options that a pin's comment stores. A pin outlives this machine's paths and today's logins."""
    recorded = {}
    for name, value in options.given().items():
        declaration = DECLARATIONS[name]
        if declaration.kind is Kind.URL:
            value = tuple(map(without_login, value)) if declaration.many else without_login(value)
        if declaration.recorded:
            recorded[name] = value
    recorded["python"] = python_version
    if options.gpus:
        recorded.setdefault("gpus_per_trial", 1)
    return recorded


def record_for(
    culprit: Culprit, pins: Sequence[Pin], options: Mapping[str, Any], threshold: Threshold | None
) -> Record:
    return Record(
        package=culprit.package,
        first_bad=culprit.first_bad or next(iter(culprit.known_bad), None),
        companions=tuple(pin.name for pin in pins if pin.name != culprit.package),
        change=str(culprit.change),
        known_bad=tuple(culprit.known_bad),
        consumer=culprit.consumer.package if culprit.consumer else None,
        consumer_version=culprit.consumer.version if culprit.consumer else None,
        threshold=threshold,
        options=options,
    )
