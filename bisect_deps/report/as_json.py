"""The JSON report. `report.schema.json` describes it."""

from __future__ import annotations

import json
import math
from dataclasses import asdict
from datetime import datetime, timezone
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from bisect_deps.model.diffs import Diff
    from bisect_deps.model.results import Recheck, Result

SCHEMA = 1


def _instant(value: datetime) -> str:
    return f"{value.astimezone(timezone.utc):%Y-%m-%dT%H:%M:%SZ}"


def _table(pairs: list[tuple[str, object]]) -> dict[str, object]:
    """JSON has no NaN, which a broken metric may well be."""
    return {key: None if isinstance(value, float) and not math.isfinite(value) else value for key, value in pairs}


def to_json(answer: Result | Diff | Recheck) -> str:
    return json.dumps({"schema": SCHEMA, **asdict(answer, dict_factory=_table)}, indent=2, default=_instant) + "\n"
