"""Which file takes a pin, and which editor opens it."""

import sys
from pathlib import Path

import pytest

from bisect_deps import BisectError
from bisect_deps.model.options import Options
from bisect_deps.model.packages import ChangeKind
from bisect_deps.model.pins import Pin
from bisect_deps.model.results import Culprit
from bisect_deps.pins import edit, editors, files, places, undo
from bisect_deps.pins.comment import Record
from bisect_deps.pins.editor import Arrival
from bisect_deps.pins.edits import Edits

PROJECT = '[project]\ndependencies = ["app"]\n'
UV_LOCK = 'version = 1\nrequires-python = ">=3.10"\n'
NEW_EDITOR = r"""
import re

from packaging.requirements import Requirement

from bisect_deps.pins.editor import Editor, Entry


class ListEditor(Editor):
    rank = 40
    usual_places = {"packages.list": 25}

    @classmethod
    def recognises(cls, path, text):
        return path.suffix == ".list"

    @classmethod
    def possible_locks(cls, path):
        return [path.with_name("frozen.txt")]

    def entries(self):
        return [Entry(Requirement(line[1]), *line.span(1)) for line in re.finditer(r"(?m)^- (.*)", self.text)]

    def add(self, pin, *, near, for_builds):
        self.append_lines([f"- {pin}"])

    def remove(self, entry):
        self.delete_lines(entry.start, entry.end)


EDITOR = ListEditor
"""


LIB = Arrival("lib", frozenset({"app"}))


def first_place(**options):
    found = places.places_for([LIB], Options.of(options), "2026-09-10")
    return found[0][0] if found else None


@pytest.fixture
def new_editor(tmp_path, monkeypatch):
    """One more module in the package of editors."""
    folder = tmp_path / "editors"
    folder.mkdir()
    (folder / "package_list.py").write_text(NEW_EDITOR)
    monkeypatch.setattr(editors, "__path__", [*editors.__path__, str(folder)])
    yield
    sys.modules.pop(f"{editors.__name__}.package_list", None)


def test_one_new_module_is_a_new_editor(project, new_editor):
    project.write("requirements.txt", "app\n")
    project.write("packages.list", "- app\n")
    project.write("frozen.txt", "#    uv pip compile packages.list\napp==1.0\n")
    path = first_place()
    assert path == Path("packages.list")
    assert list(files.locks_beside(path)) == [(Path("frozen.txt"), "uv pip compile packages.list")]

    edits = Edits()
    editor = edits.open(path)
    culprit = Culprit("lib", ChangeKind.UPGRADED, "1.0", "1.1", "ImportError")
    limit = edit.Limit(Pin("lib", "<1.1"), Pin("lib", "==1.0"), LIB)
    edit.put(edits, path, [limit], lambda marker: True, edit.Annotation(culprit, Record("lib")))
    assert editor.text.endswith("\n- lib<1.1\n")
    undo.take_out(editor, "lib", lambda marker: True)
    assert editor.text == "- app\n"


def test_the_usual_places_are_tried_in_order(project):
    texts = {
        "requirements.in": "app\n",
        "pyproject.toml": PROJECT,
        "requirements.txt": "app\n",
        "requirements/base.in": "app\n",
        "constraints.txt": "app<9\n",
        "Dockerfile": "FROM python\nRUN pip install app\n",
        "install.sh": "pip install app\n",
        "ci/install.sh": "pip install app\n",
        "build.sh": "pip install -r base.txt\n",
    }
    for name, text in texts.items():
        project.write(name, text)
    for name in texts:
        assert first_place() == Path(name)
        Path(name).unlink()


def test_a_file_through_which_the_culprit_arrives_comes_before_one_through_which_it_does_not(project):
    project.write("requirements.in", "docs-tool\n")
    project.write("install.sh", "pip install app\n")
    assert first_place() == Path("install.sh")


def test_files_that_install_nothing_are_passed_over(project):
    project.write("pyproject.toml", "[tool.ruff]\n")
    project.write("install.sh", "make install\n")
    assert first_place() is None


@pytest.mark.parametrize("name", ["ci.yml", "Makefile"])
def test_other_files_that_run_pip_are_refused(project, name):
    with pytest.raises(BisectError, match="pins go in requirements"):
        files.open_editor(project.write(name, "setup:\n\tpip install app\n"))


@pytest.mark.parametrize(
    ("name", "text", "chosen"),
    [
        ("pyproject.toml", PROJECT + "[tool.uv]\n", "pyproject.toml"),
        ("pyproject.toml", PROJECT, "build-constraints.txt"),
        ("constraints.txt", "", "build-constraints.txt"),
        ("constraints-build.txt", "", "constraints-build.txt"),
    ],
)
def test_where_the_pin_of_a_build_tool_goes(project, name, text, chosen):
    assert places.for_build_constraints(Edits(), project.write(name, text)).name == chosen


def test_a_lock_belongs_to_the_file_that_it_is_generated_from(project):
    lock = project.write("uv.lock", UV_LOCK)
    assert list(files.locks_beside(project.write("pyproject.toml", PROJECT))) == [(lock, "uv lock")]
    assert list(files.locks_beside(project.write("requirements.in", "app\n"))) == []


def test_an_edit_of_a_workspaces_member_outdates_the_lock_at_the_root(project):
    lock = project.write("uv.lock", UV_LOCK)
    project.write("pyproject.toml", '[tool.uv.workspace]\nmembers = ["core"]\n')
    assert files.locks_made_stale([project.write("core/pyproject.toml", PROJECT)]) == {lock.absolute(): "uv lock"}
    assert files.locks_made_stale([project.write("example/pyproject.toml", PROJECT)]) == {}
