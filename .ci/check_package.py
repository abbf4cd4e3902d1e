"""Installs the wheel, the sdist and a git URL outside the checkout, each with another installer, and uses them."""

import os
import subprocess
import sys
import tempfile
import zipfile
from contextlib import closing
from pathlib import Path

from uv import find_uv_bin

ROOT = Path(__file__).resolve().parents[1]
UV = find_uv_bin()
sys.path.insert(0, str(ROOT / "examples"))
from wheelhouse import Wheelhouse  # noqa: E402


def run(*command, **variables):
    """Run a command with these extra variables, and return its stdout."""
    environ = {**os.environ, **variables}
    return subprocess.run(command, env=environ, check=True, stdout=subprocess.PIPE, text=True).stdout


def built_file(pattern):
    (path,) = Path("dist").absolute().glob(pattern)
    return str(path)


def check_contents(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
    top_level = {name.split("/")[0] for name in names if ".dist-info" not in name}
    assert top_level == {"bisect_deps"}
    assert "bisect_deps/py.typed" in names
    assert "bisect_deps/report.schema.json" in names


def install_with_pip(wheel):
    run(UV, "venv", "--quiet", "--seed", "-p", sys.executable, "pip")
    run("pip/bin/pip", "install", "--quiet", wheel)
    assert run("pip/bin/python", "-m", "bisect_deps", "--version").startswith("bisect-deps 0.")


def install_with_uv(sdist):
    run(UV, "tool", "install", "--quiet", "-p", sys.executable, sdist, UV_TOOL_DIR="uv", UV_TOOL_BIN_DIR="uv/bin")


def install_with_pipx(url):
    here = Path.cwd()
    homes = {"PIPX_HOME": f"{here}/pipx", "PIPX_BIN_DIR": f"{here}/pipx/bin", "PIPX_MAN_DIR": f"{here}/man"}
    run(UV, "tool", "run", "--quiet", "-p", sys.executable, "pipx", "install", url, **homes)


def check_installed(installer, index):
    """Use the command that this installer put in the folder of its name."""
    program = Path(installer, "bin", "bisect-deps").absolute()
    assert "cuda-ipc" in run(program, "recipes")
    options = ["--recipe", "import:lib", "--index-url", index.url, "--state-dir", f"state-{installer}"]
    # With a bare PATH, it has to use the uv that it brings.
    answer = run(program, "good.lock", "bad.lock", *options, PATH=os.defpath, UV_CACHE_DIR="cache")
    assert "lib 1.1 broke" in answer


with tempfile.TemporaryDirectory() as scratch, closing(Wheelhouse()) as index:
    os.chdir(scratch)
    run(UV, "build", "--quiet", "--out-dir", "dist", ROOT)
    check_contents(built_file("*.whl"))
    install_with_pip(built_file("*.whl"))
    install_with_uv(built_file("*.tar.gz"))
    install_with_pipx(f"git+{ROOT.as_uri()}")

    index.releases("lib", "1.0 1.1 1.2", breaks="1.1")
    Path("good.lock").write_text("lib==1.0\n")
    Path("bad.lock").write_text("lib==1.2\n")
    for installer in ("pip", "uv", "pipx"):
        check_installed(installer, index)
        print(f"installed with {installer}: works")
