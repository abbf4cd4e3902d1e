"""Our side of the recorder: installs it, tells it what to run, and reads what it wrote."""

from __future__ import annotations

import json
import os
import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from bisect_deps.model.suites import FailedTest, Suite
from bisect_deps.trials.suites import recorder

_RECORDER_PACKAGE = "_bisect_deps_recorder"
_TRACEBACKS_PER_ERROR = 5
_ERRORS_WITH_TRACEBACKS = 200


def install_recorder(site_packages: str) -> None:
    """Make every Python that uses this site-packages import the recorder as it starts."""
    package = Path(site_packages, _RECORDER_PACKAGE)
    package.mkdir(exist_ok=True)
    for source in Path(recorder.__file__).parent.glob("*.py"):
        shutil.copyfile(source, package / source.name)
    package.with_suffix(".pth").write_text(f"import {_RECORDER_PACKAGE}; {_RECORDER_PACKAGE}.watch_for_runners()\n")


def ask_for_record(
    trial_folder: Path, only: Sequence[str], directory: str | None = None, copy_prefix: str = ""
) -> None:
    """Have the next command's tests recorded, and all but `only` left out if it names any.

    `directory` is where the command starts. The ids of a runner that works in a subfolder are led by that subfolder.
    `copy_prefix` leads the paths in a copy of the user's tree. It is left out of ids, whose parameters may be paths.
    """
    folder = trial_folder / recorder.FOLDER
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True, exist_ok=True)
    if directory is not None:
        directory = os.path.realpath(directory)
    request = {"only": list(only), "directory": directory, "copy_prefix": copy_prefix}
    (folder / recorder.REQUEST).write_text(json.dumps(request))


def read_record(trial_folder: Path) -> Suite | None:
    """Return what the runners reported, or None if none started. A test that failed anywhere has failed."""
    counts: Counter[str] = Counter()
    failed: dict[str, FailedTest] = {}
    passed = set()
    collected = set()
    for event in _read_events(trial_folder / recorder.FOLDER / recorder.EVENTS):
        name = event.pop("event")
        counts[name] += 1
        if name == "failed":
            failed.setdefault(event["id"], FailedTest(**event))  # a later error, as in a teardown, tends to follow
        elif name == "passed":
            passed.add(event["id"])
        elif name == "collected":
            collected.add(event["id"])

    finished = counts["opened"] == counts["finished"]
    if finished and not counts["testing"]:  # no runner, or only the likes of `pytest --version`
        return None
    return Suite(
        failed=_with_few_tracebacks([failed[test] for test in sorted(failed)]),
        passed=sorted(passed.difference(failed)),
        collected=sorted(collected.difference(failed)),
        finished=finished,
    )


def _read_events(file: Path) -> Iterator[dict[str, str]]:
    if not file.is_file():
        return
    with file.open("rb") as lines:
        for line in lines:
            try:
                yield json.loads(line)
            except ValueError:  # its process was killed while it wrote
                continue


def _with_few_tracebacks(failed: Sequence[FailedTest]) -> list[FailedTest]:
    kept: Counter[str] = Counter()  # by error
    tests = []
    for test in failed:
        has_room = test.error in kept or len(kept) < _ERRORS_WITH_TRACEBACKS
        if test.traceback and has_room and kept[test.error] < _TRACEBACKS_PER_ERROR:
            kept[test.error] += 1
            tests.append(test)
        else:
            tests.append(replace(test, traceback=""))
    return tests
