"""The JSON report. `report.schema.json` describes it."""

from __future__ import annotations

import json
from dataclasses import asdict
from datetime import datetime, timezone

from bisect_deps.model.results import Diff, Recheck, Result

SCHEMA = 1


def _instant(value: datetime) -> str:
    return f"{value.astimezone(timezone.utc):%Y-%m-%dT%H:%M:%SZ}"


def to_json(answer: Result | Diff | Recheck) -> str:
    return json.dumps({"schema": SCHEMA, **asdict(answer)}, indent=2, default=_instant) + "\n"
