"""The GitHub Action's own script, against a local repository and a stand-in for `gh`."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.project import IMPORT_LIB, ROOT, git


def act(project, **inputs):
    outside = project.folder.parent
    project.write("../bin/gh", f'#!/bin/sh\nprintf "%s\\n" "$GH_TOKEN" "$@" >> "{outside}/gh.calls"\n').chmod(0o755)
    environ = {
        **os.environ,
        **{f"INPUT_{name.upper()}": value for name, value in inputs.items()},
        **{name: str(outside / name) for name in ("GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY")},
        "INPUT_TOKEN": "for-gh-alone",
        "RUNNER_TEMP": str(outside),
        "PATH": f"{outside}/bin:{os.environ['PATH']}",
    }
    subprocess.run(["bash", ROOT / "action/run.sh", sys.executable], env=environ, check=True)
    return project.read("../gh.calls").splitlines()


def test_a_pull_request_that_pins_and_one_that_unpins(broken_lib, index):
    broken_lib.write("my requirements.in", "lib\n")
    broken_lib.commit()
    git("init", "-q", "--bare", "../origin")
    git("remote", "add", "origin", "../origin")
    canary = f'test -z "$INPUT_TOKEN$GH_TOKEN"; touch litter; {IMPORT_LIB} # $(it\'s text)'
    inputs = {"good": "good.lock", "bad": "bad.lock", "canary": canary, "files": "my requirements.in"}
    calls = act(broken_lib, **inputs, options="--timeout\n60")
    assert calls[:4] == ["for-gh-alone", "pr", "create", "--head"] and calls[6] == "Pin lib"
    assert "lib 1.1 broke the canary" in broken_lib.read("../GITHUB_STEP_SUMMARY")
    assert act(broken_lib, **inputs, options="--timeout\n60") == calls

    git("pull", "-q", "origin", calls[4])
    assert git("show", "--name-only", "--format=") == "my requirements.in\n"
    index.release("lib", "1.2")
    calls = act(broken_lib, command="recheck", files="my requirements.in")[len(calls) :]
    assert calls[6] == "Unpin lib"
    assert git("-C", "../origin", "show", f"{calls[4]}:my requirements.in") == "lib!=1.1\n"


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint")
def test_actionlint_accepts_the_workflows_and_their_use_of_the_action(project):
    git("init", "-q")
    shutil.copytree(ROOT / "examples/workflows", ".github/workflows")
    project.write(".github/actions/bisect-deps/action.yml", (ROOT / "action.yml").read_text())
    done = subprocess.run(["actionlint"], capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout) == (0, "")
