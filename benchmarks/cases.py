"""Reads a folder of incidents, and bisects one."""

from __future__ import annotations

import json
import os
from contextlib import ExitStack
from pathlib import Path

import bisect_deps


def read_cases(incidents: Path) -> dict[Path, dict]:
    """Each incident's folder, and what its case.json says."""
    return {path.parent: json.loads(path.read_text()) for path in sorted(incidents.resolve().glob("*/case.json"))}


def bisect_case(folder: Path, case: dict, state: str, **options: object) -> bisect_deps.Result:
    has_locks = (folder / "good.txt").exists() and not case.get("dates_only")
    sides = ("good.txt", "bad.txt") if has_locks else (case["good_date"], case["bad_date"])
    if isinstance(case.get("options"), dict):  # a list holds flags for the command line
        options |= case["options"]
    with ExitStack() as stack:
        stack.callback(os.chdir, os.getcwd())
        os.chdir(folder)
        return bisect_deps.bisect(
            *sides,
            canary=case["canary"],
            python=case["python"],
            requirements="requirements.in",
            state_dir=state,
            **options,
        )


def is_right(case: dict, result: bisect_deps.Result) -> bool:
    found = {(each.package, each.first_bad) for each in result.culprits}
    return result.fix_verified and found == {(each["package"], each.get("first_bad")) for each in case["culprits"]}


def wrong_answer(result: bisect_deps.Result) -> str:
    named = ", ".join(f"{each.package} {each.first_bad}" for each in result.culprits) or result.reason
    return f"WRONG: {named}"
