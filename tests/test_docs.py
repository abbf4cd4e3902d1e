"""The manual's commands run as they are written."""

import re
import subprocess
import sys

import pytest

from bisect_deps.model.options import DECLARATIONS
from tests.project import ROOT

pytestmark = pytest.mark.slow

PAGES = [page for page in sorted(ROOT.glob("docs/*.md")) if "```sh" in page.read_text() and page.stem != "benchmarks"]
CODE_BLOCK = re.compile(r"^```(sh|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)
INTERPRETERS = {"sh": ["sh", "-ec"], "python": [sys.executable, "-c"]}
LOCAL_LINK = re.compile(r"\]\((?!http)([^)#]+)")  # the path in [text](path#anchor)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands(page, broken_lib):
    broken_lib.write("requirements.in", "lib\n")
    broken_lib.commit()
    for language, code in CODE_BLOCK.findall(page.read_text()):
        done = subprocess.run([*INTERPRETERS[language], code], check=False)
        assert done.returncode == 0, code


def test_the_reference_has_every_option_in_the_words_of_help():
    reference = (ROOT / "docs/reference.md").read_text()
    for option in DECLARATIONS.values():
        assert re.search(f"{option.flag}.*{re.escape(option.help)}", reference), option.flag


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", ROOT / "examples/README.md", *ROOT.glob("docs/*.md")]:
        targets = LOCAL_LINK.findall(page.read_text())
        assert [target for target in targets if not (page.parent / target).exists()] == []
