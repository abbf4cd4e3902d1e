"""No lockfile: only an install script, the log of its last green run, and the log of a red one."""

import subprocess
import sys
from pathlib import Path

from story import run, stage
from uv import find_uv_bin


def keep_log(name, day):
    command = [find_uv_bin(), "pip", "install", "--refresh", "-p", sys.executable, "--target", name, "server"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    Path(f"{name}.log").write_text("".join(f"{day}T03:00:00.0000000Z {line}\n" for line in lines))


with stage() as index:
    Path("install.sh").write_text("#!/bin/sh\nset -e\npip install \\\n  server\nexport LD_LIBRARY_PATH=/opt/lib\n")
    index.release("server", "1.0", "import bindings\nbindings.RESERVED", needs=["bindings", "logs"])
    index.release("bindings", "13.3", "RESERVED = 64")
    index.release("logs", "1.0")
    keep_log("green", "2024-01-02")
    index.release("bindings", "13.4")
    index.release("logs", "2.0")
    keep_log("red", "2024-01-03")
    run("diff green.log red.log")
    run("green.log red.log --recipe import:server --patch -")
