"""The public names, options, exit codes and JSON keys. They may grow; none may go."""

import json
from dataclasses import fields

import jsonschema
import pytest

import bisect_deps
from bisect_deps.cli.commands import program
from bisect_deps.model.options import Options
from tests.project import IMPORT_LIB, ROOT

SCHEMA = json.loads((ROOT / "bisect_deps/report.schema.json").read_text())
OPTIONS = """
    --canary --recipe --setup --timeout --expect --skip-on --fail-on-leak --metric --flaky --python -r --requirements
    --extra --group --project --index-url --extra-index-url --find-links --no-index --torch-backend --base-env --as-of
    --no-wheel-libs --by --quick --include-yanked --hold --together --jobs --gpus --gpus-per-trial --backend
    --state-dir --fresh --json --markdown --patch --pin-in --needed-by --apply --fix --relock --guard
    --package --all-packages --all-extras --all-groups --pre --whole-suite --remote
    --lean --error --commits
"""
KEYS = {
    "bisection": """schema outcome reason culprits suspects conflicts fix_verified canary_runs trials changes unsearched
        confidence output advice notes machine command patch pinned_in applied fix already_failing upgrade
        interrupted""",
    "culprit": """package change good bad last_good first_bad published error seen_in_bad candidates moves_with
        only_with required_by fixed_in pin pin_kind remove_when lead_is_guess known_bad looser_pins comment advice
        consumer links proof timeline forward used_at tests metric first_failing
        first_failing_error forced_by behind what_changed moved deprecation changelog reproducer commit""",
    "fix": "form lines moves checked_with files",
    "upgrade": "tool locks taken held_back untested",
    "trial": "changes verdict reused seconds install_seconds log description error value gpus origin",
    "change": "package change good bad",
    "diff": "schema changes unsearched notes",
    "recheck": "schema pins canary_runs notes patch applied",
}


def report_of(done):
    report = json.loads(done.stdout)
    jsonschema.validate(report, SCHEMA)
    return report


def test_names():
    names = """BisectError Cache Culprit Diff Listener Ranking Recheck Result Trial
        bisect cache diff recheck recipes suspects upgrade"""
    assert [getattr(bisect_deps, name).__name__ for name in bisect_deps.__all__] == names.split()


def test_options_are_the_same_on_the_command_line_and_in_python():
    run, recheck = program.commands["run"], program.commands["recheck"]
    assert {flag for each in run.params for flag in each.opts} == {*OPTIONS.split(), "good", "bad"}
    names = {each.name for each in run.params + recheck.params} - {"good", "bad", "files"}
    assert names == {each.name for each in fields(Options)}


def test_json_keys():
    for name, keys in KEYS.items():
        assert set(SCHEMA["$defs"][name]["required"]) == set(keys.split()), name


@pytest.mark.parametrize(
    ("canary", "code", "outcome"),
    [(IMPORT_LIB, 0, "found"), ("exit 125", 1, "inconclusive"), ("true", 3, "not-reproduced")],
)
def test_exit_codes_and_the_report(broken_lib, canary, code, outcome):
    done = broken_lib.cli("good.lock", "bad.lock", "--canary", canary, "--json", "-")
    report = report_of(done)
    assert (done.returncode, report["outcome"], set(report)) == (code, outcome, set(KEYS["bisection"].split()))


def test_diff_and_recheck_reports(broken_lib):
    report = report_of(broken_lib.cli("diff", "good.lock", "bad.lock", "--json", "-"))
    assert report["changes"][1] == {"package": "lib", "change": "upgraded", "good": "1.0", "bad": "1.1"}
    done = broken_lib.cli("recheck", "good.lock", "--canary", IMPORT_LIB, "--json", "-")
    assert [pin["status"] for pin in report_of(done)["pins"]] == ["unknown", "needed", "unknown"]
    assert done.returncode == 2 and f"with: {IMPORT_LIB}" in done.stderr


def test_the_api_is_silent(broken_lib, capfd):
    assert bisect_deps.bisect("good.lock", "bad.lock", canary=IMPORT_LIB).culprits[0].package == "lib"
    assert capfd.readouterr() == ("", "")
