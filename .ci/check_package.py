"""Installs the wheel, the sdist and a git URL outside the checkout, each with another installer, and uses them."""

import os
import subprocess
import sys
import tempfile
import zipfile
from contextlib import closing
from pathlib import Path

from uv import find_uv_bin

ROOT, UV = Path(__file__).resolve().parents[1], find_uv_bin()
sys.path.insert(0, str(ROOT / "examples"))
from wheelhouse import Wheelhouse  # noqa: E402


def run(*command, **variables):
    environ = {**os.environ, **variables}
    return subprocess.run(command, env=environ, check=True, stdout=subprocess.PIPE, text=True).stdout


with tempfile.TemporaryDirectory() as scratch, closing(Wheelhouse()) as index:
    os.chdir(scratch)
    run(UV, "build", "--quiet", "--out-dir", "dist", ROOT)
    wheel, sdist = (str(next(Path(scratch, "dist").glob(pattern))) for pattern in ("*.whl", "*.tar.gz"))
    names = zipfile.ZipFile(wheel).namelist()
    assert {name.split("/")[0] for name in names if ".dist-info" not in name} == {"bisect_deps"}
    assert {"bisect_deps/py.typed", "bisect_deps/report.schema.json"} <= set(names)

    run(UV, "venv", "--quiet", "--seed", "-p", sys.executable, "pip")
    run("pip/bin/pip", "install", "--quiet", wheel)
    assert run("pip/bin/python", "-m", "bisect_deps", "--version").startswith("bisect-deps 0.")
    run(UV, "tool", "install", "--quiet", "-p", sys.executable, sdist, UV_TOOL_DIR="uv", UV_TOOL_BIN_DIR="uv/bin")
    homes = {"PIPX_HOME": f"{scratch}/pipx", "PIPX_BIN_DIR": f"{scratch}/pipx/bin", "PIPX_MAN_DIR": f"{scratch}/man"}
    run(UV, "tool", "run", "--quiet", "-p", sys.executable, "pipx", "install", f"git+{ROOT.as_uri()}", **homes)

    index.releases("lib", "1.0 1.1 1.2", breaks="1.1")
    Path("good.lock").write_text("lib==1.0\n")
    Path("bad.lock").write_text("lib==1.2\n")
    for installer in "pip", "uv", "pipx":
        program = f"{scratch}/{installer}/bin/bisect-deps"
        assert "cuda-ipc" in run(program, "recipes")
        options = "--recipe", "import:lib", "--index-url", index.url, "--state-dir", f"state-{installer}"
        assert "lib 1.1 broke" in run(program, "good.lock", "bad.lock", *options, PATH=os.defpath, UV_CACHE_DIR="cache")
        print(f"installed with {installer}: works")
