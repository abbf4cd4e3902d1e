"""What the user reads for each clue, and the programs that a canary is taken to start."""

import pytest

from bisect_deps.evidence import clues
from bisect_deps.evidence.programs import programs_started_by
from bisect_deps.evidence.reasons import reasons_for
from bisect_deps.model.clues import Clue
from tests.evidence.builders import frame_in
from tests.evidence.test_clues import APPLIES, DEFINITION, NO_ATTRIBUTE, Case, error, lib, rows


def reason(clue, case):
    evidence = case.evidence()
    (words,) = reasons_for(evidence.suspect(case.change()), evidence, [clue])
    return words


@pytest.mark.parametrize(
    ("clue", "name", "words"),
    [
        (clues.RAISED, "the last frame", "the traceback ends in its file lib/__init__.py:1"),
        (clues.NEEDED_BY_RAISER, "a requirement", "the traceback ends in app, which requires it"),
        (clues.NAMED, "a library", "the error names `libx.so.12`"),
        (clues.DEFINES, "the class", "it defines `Handle`, which the error is about"),
        (clues.LOST_NAME, "a module", "the-lib 2.0 no longer has the module `lib.old`"),
        (clues.LOST_NAME, "half its mentions", "the-lib 2.0 keeps 1 of 2 mentions of `reserved`"),
        (clues.FEEDS_FAILURE, "a base class", "a line in the traceback takes a value from `lib.Base`"),
        (clues.STARTED, "by name", "the canary starts its program `lint`"),
        (clues.WARNED, "about it", "a deprecation warning in the good run involves it"),
    ],
)
def test_the_reason_gives_the_details(clue, name, words):
    assert reason(clue, APPLIES[clue][name]) == words


def test_a_lost_name_is_told_with_the_file_that_wants_it():
    case = error(NO_ATTRIBUTE, frame_in("app", "handle.reserved"), good=lib(DEFINITION))
    assert reason(clues.LOST_NAME, case) == "the-lib 2.0 no longer defines `reserved`, which app/__init__.py uses"


@pytest.mark.parametrize(("clue", "case"), rows(APPLIES))
def test_wherever_a_clue_applies_it_has_a_reason(clue, case):
    assert len(reason(clue, case).split()) >= 3


def test_a_clue_with_no_rule_is_told_by_its_name():
    assert reason(Clue("opened its data", 2), Case()) == "opened its data"


@pytest.mark.parametrize(
    ("source", "starts"),
    [
        ("lint check .", True),
        ("echo >> runs; A=1 timeout 60 .venv/bin/lint", True),
        ("cd src && uv run --no-sync lint -q", True),
        ("sh -c 'lint check'", True),
        ("subprocess.run(['lint', 'check'])", True),
        ("make lint", False),
        ("lint = 3\nlint.go()\nlint(3)\nimport lint", False),
    ],
)
def test_where_a_program_stands(source, starts):
    assert ("lint" in programs_started_by(source)) == starts
