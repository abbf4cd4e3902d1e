import shutil
import subprocess
import sys

import pytest

from bisect_deps import BisectError
from bisect_deps.trials import worker


def test_import(broken_lib):
    assert broken_lib.culprit(None, recipe="import:aaa,lib").package == "lib"


def test_pytest(broken_lib):
    broken_lib.write("my tests/test_it.py", "def test_it():\n    import lib\n")
    culprit = broken_lib.culprit(None, recipe="pytest:'my tests' -p no:hypothesispytest", base_env=sys.executable)
    assert (culprit.package, culprit.error) == ("lib", "RuntimeError: broken")


def test_clean_exit(index, project, monkeypatch):
    monkeypatch.setattr(worker, "GRACE", 0.2)
    index.releases("lib", "1.0 1.1", breaks="1.1", error="import subprocess; subprocess.Popen(['sleep', '600'])")
    project.locks("lib==1.0", "lib==1.1")
    assert project.culprit(None, recipe="clean-exit:python -c 'import lib'").error == "processes left running: sleep"


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_shared_libs_names_the_missing_library(index, project):
    project.write("empty.c", "int answer;")
    for name, more in ("libgone.so", []), ("fine.so", []), ("needy.so", ["-Wl,--no-as-needed", "-L.", "-lgone"]):
        subprocess.run(["cc", "-shared", "-o", name, "empty.c", *more], check=True)
    for version, name in ("1.0", "fine.so"), ("1.1", "needy.so"):
        index.release("lib", version, files={"lib/native.so": (project.folder / name).read_bytes()})
    project.locks("lib==1.0", "lib==1.1")
    assert "native.so does not load: libgone.so" in project.culprit(None, recipe="shared-libs:lib").error


@pytest.mark.parametrize(("recipe", "cause"), [("nothing", "there are: clean-exit"), ("import", "import:NAME")])
def test_misuse(project, recipe, cause):
    with pytest.raises(BisectError, match=cause):
        project.bisect(None, recipe=recipe)
