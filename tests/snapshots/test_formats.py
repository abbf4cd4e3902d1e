import sys

import pytest

import bisect_deps
from bisect_deps import BisectError
from bisect_deps.snapshots import formats
from bisect_deps.snapshots.recognition import relock_command
from tests.snapshots.samples import SAMPLES

NEW_FORMAT = """
from bisect_deps.model.packages import Package
from bisect_deps.snapshots.collector import Collector
from bisect_deps.snapshots.formats import Format, Relock
from bisect_deps.snapshots.syntax import Syntax


def read(document, target):
    found = Collector(document)
    for name, version in document.toml["toy"].items():
        found.add(Package(name, version))
    return found.snapshot()


FORMAT = Format(
    name="toy.lock",
    rank=45,
    syntax=Syntax.TOML,
    recognises=lambda document: "toy" in document.toml,
    read=read,
    relock=Relock("toy lock", lambda text: text.startswith("[toy]")),
)
"""


def test_a_new_format_is_one_new_module(project, monkeypatch):
    lock = project.write("old", '[toy]\nlib = "1.0"\n')
    project.write("new", '[toy]\nlib = "2.0"\n')
    with pytest.raises(BisectError, match="unknown format"):
        bisect_deps.diff("old", "new")
    assert relock_command(lock) is None

    module = project.write("more formats/toy_lock.py", NEW_FORMAT)
    monkeypatch.setattr(formats, "__path__", [*formats.__path__, str(module.parent)])
    try:
        [change] = bisect_deps.diff("old", "new").changes
        assert (change.good, change.bad) == ("1.0", "2.0")
        assert relock_command(lock) == "toy lock"
    finally:
        sys.modules.pop(f"{formats.__name__}.toy_lock", None)


def test_no_two_formats_share_a_rank():
    names_by_rank = {each.rank: each.name for each in formats.all_formats()}
    assert list(names_by_rank.values()) == [each.name for each in formats.all_formats()]


@pytest.mark.parametrize(
    ("content", "command"),
    [
        (SAMPLES["uv"], "uv lock"),
        (SAMPLES["uv"] + "<<<<<<< HEAD\n", "uv lock"),
        (SAMPLES["old poetry"], "poetry lock"),
        (SAMPLES["pdm"], "pdm lock"),
        (SAMPLES["pipenv"], "pipenv lock"),
        ('lock-version = "1.0"\ncreated-by = "uv"\n', "the export that wrote it"),
        (SAMPLES["requirements"], "the command that compiled it (pip-compile, or uv pip compile)"),
        ("# Made by:\n#    uv pip compile  \x07a.in\nlib==1\n", "uv pip compile a.in"),
        ("lib==1\n", None),
        ("#!/bin/sh\npip install lib --hash=sha256:aa\n", None),
        ('[project]\nname = "mine"\n', None),
    ],
)
def test_a_generated_lock_tells_how_to_relock_it(project, content, command):
    assert relock_command(project.write("file", content)) == command
