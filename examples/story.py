"""Sets the stage for an offline example: an empty folder, and an index of small made-up wheels."""

import os
import shlex
import subprocess
import sys
import tempfile
from contextlib import closing, contextmanager

from wheelhouse import Wheelhouse


@contextmanager
def stage():
    print("The packages in this example are made up, and are built here. The kind of failure is real.", flush=True)
    with tempfile.TemporaryDirectory() as folder, closing(Wheelhouse()) as index:
        os.chdir(folder)
        os.environ.update(UV_DEFAULT_INDEX=index.url, UV_CACHE_DIR=f"{folder}/.uv", BISECT_DEPS_STATE_DIR=".state")
        yield index


def run(command, exits=0):
    """Shows a bisect-deps command and runs it."""
    print(f"\n$ bisect-deps {command}", flush=True)
    done = subprocess.run([sys.executable, "-m", "bisect_deps", *shlex.split(command)], check=False)
    if done.returncode != exits:
        sys.exit(f"expected exit code {exits}, and got {done.returncode}")
