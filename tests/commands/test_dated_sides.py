"""Dates for which the index has lost releases, and dates that miss the break."""

import pytest

import bisect_deps
from bisect_deps import BisectError
from tests.project import IMPORT_LIB

DATES = ("2024-02-01", "2024-04-01")


@pytest.fixture
def dated(index, project):
    index.release("lib", "1.0", day="2024-01-01")
    index.release("lib", "1.1", "raise RuntimeError('broken')", day="2024-03-01T12:00:00")
    project.write("requirements.txt", "lib\n")
    return project


@pytest.mark.parametrize(("line", "stand_in"), [("gone", "gone==2.0"), ("gone>2", "gone==3.0")])
def test_a_later_release_stands_in_for_those_that_are_gone(dated, index, line, stand_in):
    index.release("gone", "2.0", day="2024-06-01")
    index.release("gone", "3.0", day="2024-07-01")
    dated.write("requirements.txt", f"lib\n{line}\n")
    diff = bisect_deps.diff(*DATES, requirements="requirements.txt")
    assert [change.package for change in diff.changes] == ["lib"]
    assert diff.notes == [f"the index has no release of gone as old as either side, so {stand_in} stands in"]


def test_a_package_that_came_out_between_the_sides_has_to_be_held(dated, index):
    index.release("young", "1.0", day="2024-03-01")
    index.release("young", "2.0", day="2024-03-02")
    dated.write("requirements.txt", "lib\nyoung\n")
    with pytest.raises(BisectError, match="--hold young") as raised:
        dated.bisect(IMPORT_LIB, *DATES)
    assert "exclude-newer-package" not in str(raised.value)
    result = dated.bisect(IMPORT_LIB, *DATES, hold="young")
    assert [culprit.package for culprit in result.culprits] == ["lib"]
    assert "young is held at 2.0" in result.notes
