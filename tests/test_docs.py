"""The manual's commands run as they are written."""

import re
import subprocess
import sys

import pytest

from bisect_deps.cli.options import options
from tests.project import ROOT

PAGES = [page for page in sorted(ROOT.glob("docs/*.md")) if "```sh" in page.read_text() and page.stem != "benchmarks"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands(page, broken_lib):
    broken_lib.write("requirements.in", "lib\n")
    broken_lib.commit()
    for language, code in re.findall(r"(?ms)^```(sh|python)\n(.*?)^```", page.read_text()):
        done = subprocess.run(["sh", "-ec", code] if language == "sh" else [sys.executable, "-c", code], check=False)
        assert done.returncode == 0, code


def test_the_reference_has_every_option_in_the_words_of_help():
    reference = (ROOT / "docs/reference.md").read_text()
    assert [
        each.name for each in options() if not re.search(f"{each.opts[-1]}.*{re.escape(each.help)}", reference)
    ] == []


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", ROOT / "examples/README.md", *ROOT.glob("docs/*.md")]:
        targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
        assert [target for target in targets if not (page.parent / target).exists()] == []
